module;
#include <functional>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <variant>
#include <vector>

module snug.programs;

namespace snug {

const nn::Layer* final_activation(const config::Model& model) {
  const auto* sequential = std::get_if<config::Sequential>(&model.family);
  if (sequential == nullptr) return nullptr;
  for (const nn::Layer& layer : sequential->layers | std::views::reverse) {
    if (layer.is_activation()) return &layer;
    if (layer.type != "flatten" && layer.type != "dropout") break;
  }
  return nullptr;
}

Network network_of(const config::Model& model, const Shape& input, std::optional<Index> cache) {
  if (const auto* described = std::get_if<config::Transformer>(&model.family))
    return {.inputs = {{input, described->vocabulary}},
            .build =
                [described, cache](Graph& graph, nn::Mode mode, std::span<const TensorId> tokens) {
                  return nn::transformer(graph, mode, *described, tokens[0], cache);
                },
            .classifies_each_position = true};
  return {.inputs = {{input}},
          .build = [&model](Graph& graph, nn::Mode mode, std::span<const TensorId> x) {
            return NetworkOutput{
                nn::sequential(graph, mode, std::get<config::Sequential>(model.family), x[0])};
          }};
}

}  // namespace snug
