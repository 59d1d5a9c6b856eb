module;
#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.jobs;

import :reading;

namespace snug {

Reading::Reading(const data::Field& target, data::Preparation preparation, bool is_binary,
                 std::string stem)
    : classes_(target.ids),
      width_(target.shape.elements()),
      schema_(std::move(preparation.schema)),
      scaling_(std::move(preparation.target_scaling)),
      is_binary_(classes_ == 0 && (is_binary || schema_.labels.size() == 2)),
      stem_(std::move(stem)) {}

void Reading::name_columns(const PredictionSink& sink) const {
  for (Index index = 0; index < width_; ++index) sink.cell(column(index));
}

void Reading::read(std::span<float> outputs, const PredictionSink& sink) const {
  scaling_.undo(outputs);
  for (Index index = 0; index < width_; ++index) {
    if (classes_ > 0) {
      const std::span scores = scores_at(outputs, index);
      sink.cell(label(std::ranges::max_element(scores) - scores.begin()));
    } else {
      sink.cell(is_binary_ ? label(outputs[index] > 0 ? 1 : 0) : Prediction(outputs[index]));
    }
  }
}

void Reading::name_probabilities(const PredictionSink& sink) const {
  const auto& labels = schema_.labels;
  if (width_ > 1) {
    for (Index index = 0; index < width_; ++index) sink.cell("probability_" + column(index));
    return;
  }
  for (Index index = 0; index < (classes_ > 0 ? known_classes() : 2); ++index)
    sink.cell("probability_" +
              (index < std::ssize(labels) ? labels[index] : std::to_string(index)));
}

void Reading::read_probabilities(std::span<float> outputs, const PredictionSink& sink) const {
  if (classes_ == 0) {
    if (width_ == 1) sink.cell(1 / (1 + std::exp(outputs[0])));
    for (const float logit : outputs) sink.cell(1 / (1 + std::exp(-logit)));
    return;
  }
  const std::span scores = scores_at(outputs, 0);
  const float most = std::ranges::max(scores);
  double total = 0;
  for (const float score : scores) total += std::exp(score - most);
  for (const float score : scores) sink.cell(static_cast<float>(std::exp(score - most) / total));
}

std::string Reading::column(Index index) const {
  if (std::ssize(schema_.targets) == width_) return schema_.targets[index];
  const std::string name = classes_ > 0 || is_binary_ ? "class" : stem_;
  return width_ == 1 ? name : std::format("{}_{}", name, index);
}

Prediction Reading::label(Index index) const {
  return schema_.labels.empty() ? Prediction(index) : Prediction(schema_.labels[index]);
}

Index Reading::known_classes() const {
  return schema_.labels.empty() ? classes_ : std::ssize(schema_.labels);
}

std::span<float> Reading::scores_at(std::span<float> outputs, Index index) const {
  return outputs.subspan(index * classes_, known_classes());
}

}  // namespace snug
