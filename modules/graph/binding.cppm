// From a node to the code that runs it.
module;
#include <array>

export module snug.graph:binding;

import snug.core;
import :builder;
import :call;
import :op;

export namespace snug {

/// The kernel for the dtypes of a node's operands, or null.
const Kernel* find_kernel(const Graph& graph, const Graph::Node& node);

/// A node with its kernel, and those of the ops that were fused into it.
class BoundNode {
 public:
  /// Throws Error if there is no kernel for its operands' dtypes. The graph must outlive it.
  BoundNode(const Graph& graph, OpId id);

  const Graph::Node& node() const { return *node_; }
  /// `call` has all the node's operands, and no epilogue yet.
  void run(Call call) const;

 private:
  const Graph::Node* node_;
  const Kernel* kernel_;
  std::array<Pointwise, Graph::Node::longest_epilogue> epilogue_{};
};

}  // namespace snug
