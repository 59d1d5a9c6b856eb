// Ops that call code from outside the graph.
module;
#include <any>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

struct HostCall {
  std::string name;
  std::function<void(const Call&)> function;
  std::function<void(const Call&)> receive;  ///< writes the first input's gradient
  bool once = true;

  OpTraits traits() const { return {.name = name, .once = once}; }
  void run(const Call& call) const { function(call); }
  static Kernels kernels() { return {kernel<HostCall>({not_bf16}, {not_bf16})}; }
  void gradient(Backward& back) const {
    if (!receive) back.refuse();
    back.emit({0}, HostCall{named(name, true), receive, nullptr, false}, {back.output(0)});
  }
};

}  // namespace

Op host_call(std::string name, std::function<void(const Call&)> function) {
  return HostCall{std::move(name), std::move(function)};
}

TensorId handover(Graph& graph, TensorId x, std::function<void(const Call&)> deliver,
                  std::function<void(const Call&)> receive) {
  std::vector inputs{x};
  for (const TensorId id : graph.tensors().ids()) {
    const std::optional<TensorId> earlier = graph.tensors()[id].replaces;
    if (!earlier) continue;
    std::erase(inputs, *earlier);
    inputs.push_back(id);
  }
  // Its output holds nothing. Reading it keeps the whole backward pass after this op.
  return graph.apply(HostCall{"handover", std::move(deliver), std::move(receive)}, inputs,
                     {{TensorType{.per_sample = false}}})[0];
}

}  // namespace snug::ops
