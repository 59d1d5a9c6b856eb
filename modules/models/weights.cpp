module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

module snug.models;

namespace snug::nn {

void initialize(const Graph::Tensor& tensor, std::uint64_t seed, Index first,
                const TensorView& values) {
  const auto [law, scale, mean, zero_row] = tensor.init;
  const Index count = values.elements();
  if (values.dtype == DType::I64) {
    std::fill_n(values.as<std::int64_t>(), count, static_cast<std::int64_t>(scale));
  } else if (!traits_of(values.dtype).is_float) {  // an optimizer's state
    std::fill_n(values.data, values.bytes(), std::byte{});
  } else if (law == Init::Law::Constant) {
    std::fill_n(values.floats(), count, scale);
  } else {
    const RandomKey key = RandomKey(seed).fork("weights").fork(tensor.name);
    const Index width = tensor.tile || zero_row ? tensor.type.shape.without_front().elements() : 0;
    const Index start = tensor.first_row() * width + first;
    for (Index i = 0; i < count; ++i) {
      const RandomKey own = key.fork(start + i);
      values.floats()[i] =
          mean + scale * (law == Init::Law::Normal ? own.normal() : 2 * own.uniform() - 1);
    }
    if (!zero_row) return;
    const Slice zeros = Slice{*zero_row * width, width}.within({start, count});
    std::fill_n(values.floats() + zeros.first, zeros.count, 0.0F);
  }
}

std::set<std::string> matching_weights(const Graph& graph, std::span<const std::string> patterns,
                                       const std::string& key) {
  std::set<std::string> found;
  for (const std::string& pattern : patterns) {
    const auto matches = [&](const std::string& name) { return matches_glob(pattern, name); };
    std::vector<std::string> names;
    bool matched = false;
    for (const TensorId id : graph.persistent_tensors()) {
      const Graph::Tensor& tensor = graph.tensors()[id];
      if (tensor.kind != TensorKind::Parameter) continue;
      if (tensor.first_row() == 0) names.push_back(tensor.name);
      if (!matches(tensor.name) && std::ranges::none_of(tensor.aliases, matches)) continue;
      found.insert(tensor.name);
      matched = true;
    }
    if (!matched)
      throw InputError(
          std::format(R"({}: "{}" matches no weight; {})", key, pattern, suggest(pattern, names)));
  }
  return found;
}

void freeze(Graph& graph, std::span<const std::string> patterns) {
  const std::set<std::string> frozen = matching_weights(graph, patterns, "model.freeze");
  for (const TensorId id : graph.persistent_tensors())
    if (frozen.contains(graph.tensors()[id].name)) graph.tensor(id).trainable = false;
}

}  // namespace snug::nn
