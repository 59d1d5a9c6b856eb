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
  if (const config::Transformer* described = model.transformer()) {
    const bool is_row = described->task == nn::ModelTask::Embed && input.rank() == 2;
    const bool is_language = described->task == nn::ModelTask::Language;
    return {.inputs = {{is_row ? input.without_front() : input,
                        described->vocabulary * described->token_types}},
            .build =
                [described, cache](Graph& graph, nn::Mode mode, std::span<const TensorId> x) {
                  return nn::transformer(graph, mode, *described, x[0], cache);
                },
            .classifies_each_position = is_language,
            .padding = is_language ? std::nullopt : described->padding,
            .texts_per_row = is_row ? input[0] : 0};
  }
  return {.inputs = {{input}},
          .build = [&model](Graph& graph, nn::Mode mode, std::span<const TensorId> x) {
            return NetworkOutput{
                nn::sequential(graph, mode, std::get<config::Sequential>(model.family), x[0])};
          }};
}

}  // namespace snug
