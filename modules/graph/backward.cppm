module;
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

export module snug.graph:backward;

import snug.core;
import :builder;
import :op;

export namespace snug {

/// See Backward::emit_late.
struct LateTerm {
  Op op;
  std::vector<TensorId> reads;
};

/// What an op's gradient rule sees. The rule emits the ops that carry the gradient of the first
/// output back to the inputs.
class Backward {
 public:
  virtual ~Backward() = default;

  virtual const Graph& graph() const = 0;
  virtual const Graph::Node& node() const = 0;
  TensorId input(std::size_t index) const { return node().inputs.at(index); }
  TensorId output(std::size_t index) const { return node().outputs.at(index); }
  /// The gradient of the first output. A loss has none, and must not ask.
  virtual TensorId upstream() const = 0;
  /// False for an input that the op was not given, for data, for frozen weights and for what
  /// depends on nothing else.
  virtual bool wants(std::size_t input) const = 0;

  /// Adds an op that `reads` some tensors and writes the gradients `of` some inputs, if any of
  /// those is wanted.
  virtual void emit(const std::vector<std::size_t>& of, Op op, std::vector<TensorId> reads) = 0;
  /// Likewise for one parameter, but the op waits for the next term of that gradient, or for the
  /// end of the backward pass. The gradient then lives briefly, and what the op reads for long.
  virtual void emit_late(std::size_t of, Op op, std::vector<TensorId> reads) = 0;
  /// Withdraws the op that waits so, if any does, for a rule that emits one op for both terms.
  virtual std::optional<LateTerm> take_late(std::size_t of) = 0;
  /// Gives `input` a gradient that needs no computing.
  virtual void pass(std::size_t input, TensorId gradient) = 0;

  /// For a rule whose attributes leave the op without a gradient.
  [[noreturn]] void refuse() const { throw InputError('"' + node().name + "\" has no gradient"); }
};

}  // namespace snug
