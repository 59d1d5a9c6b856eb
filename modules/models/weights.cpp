module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.models;

namespace snug::nn {
namespace {

constexpr std::size_t most_inputs = 8;

void widen_inputs(Op& op, Bytes space) {
  if (op.inputs.size() > most_inputs) throw Error(op.type + " cannot take BF16 weights");
  op.demand = [plain = std::move(op.demand), space](Index samples) {
    Demand demand = plain ? plain(samples) : Demand{};
    demand.scratch += space;
    return demand;
  };
  op.kernel = [plain = std::move(op.kernel), space](Call call) {
    kernels::Scratch scratch(call.scratch.first(space));
    std::array<TensorView, most_inputs> inputs;
    std::ranges::transform(call.inputs, inputs.begin(), [&](const TensorView& view) {
      if (view.dtype != DType::BF16) return view;
      float* wide = scratch.floats(view.elements());
      kernels::widen(call.cpu, view.as<std::uint16_t>(), wide, view.elements());
      return TensorView{reinterpret_cast<std::byte*>(wide), view.shape};
    });
    call.inputs = std::span(inputs).first(call.inputs.size());
    call.scratch = call.scratch.subspan(space);
    plain(call);
  };
}

}  // namespace

void initialize(const Graph::Tensor& tensor, std::uint64_t seed, const TensorView& value) {
  const auto [law, scale, mean] = tensor.init;
  const Index count = value.elements();
  if (value.dtype == DType::I64) {
    std::fill_n(value.as<std::int64_t>(), count, static_cast<std::int64_t>(scale));
  } else if (law == Init::Law::Constant) {
    std::fill_n(value.floats(), count, scale);
  } else {
    const RandomKey key = RandomKey(seed).fork("weights").fork(tensor.name);
    const Index first = tensor.tile ? tensor.first_row() * value.row(0).elements() : 0;
    for (Index i = 0; i < count; ++i) {
      const RandomKey own = key.fork(first + i);
      value.floats()[i] =
          mean + scale * (law == Init::Law::Normal ? own.normal() : 2 * own.uniform() - 1);
    }
  }
}

void freeze(Graph& graph, std::span<const std::string> patterns) {
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) { return matches_glob(pattern, name); };
    std::vector<std::string> names;
    bool matched = false;
    for (const TensorId id : graph.persistent_tensors()) {
      Graph::Tensor& tensor = graph.tensor(id);
      if (tensor.kind != TensorKind::Parameter) continue;
      names.push_back(tensor.name);
      if (!matches(tensor.name) && std::ranges::none_of(tensor.aliases, matches)) continue;
      tensor.trainable = false;
      matched = true;
    }
    if (!matched)
      throw InputError("model.freeze: \"" + pattern + "\" matches no weight; " +
                       suggest(pattern, names));
  }
}

void hold_as_bf16(Graph& graph, const std::set<std::string>& names) {
  for (const TensorId id : graph.persistent_tensors())
    if (names.contains(graph.tensors()[id].name)) graph.tensor(id).type.dtype = DType::BF16;
  for (const OpId id : graph.nodes().ids()) {
    Bytes space = 0;
    for (const TensorId input : graph.op(id).inputs)
      if (const TensorType type = graph.type(input); type.dtype == DType::BF16)
        space += kernels::Scratch::bytes_for(type.shape.elements());
    if (space > 0) widen_inputs(graph.op(id), space);
  }
}

}  // namespace snug::nn
