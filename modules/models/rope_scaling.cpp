// The types of RoPE, which stretch a model's first context over more positions.
module;
#include <algorithm>
#include <cmath>
#include <format>
#include <numbers>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :rope;

namespace snug::nn {
namespace {

using json::Field;
using json::positive;

constexpr double full_turn = 2 * std::numbers::pi;

double number_or(const Field& field, double otherwise) {
  field.read(otherwise, positive);
  return otherwise;
}

/// Keeps that share of the frequency, and slows the rest by the factor.
void blend(float& frequency, double kept, double factor) {
  kept = std::clamp(kept, 0.0, 1.0);
  frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
}

/// Slows the rotations that are long beside the context, and keeps the short ones.
void llama3(const Field& rope, double context, ops::Rotation& rotation) {
  const double factor = rope["factor"].number(positive);
  const double low = rope["low_freq_factor"].number(positive);
  const double high = rope["high_freq_factor"].number(positive);
  if (high <= low) rope["high_freq_factor"].reject("must be above low_freq_factor");
  for (float& frequency : rotation.frequencies)
    blend(frequency, (context * frequency / full_turn - low) / (high - low), factor);
}

/// Likewise, but the blend is linear in the frequency's index (Peng et al., 2023).
void yarn(const RopeKeys& keys, double context, double factor, ops::Rotation& rotation) {
  const Field& rope = keys.parameters;
  if (keys.theta == 1) rope.reject("is of the type yarn, for which rope_theta cannot be 1");
  const auto turning = static_cast<double>(keys.turning);
  const auto index_for = [&](double turns) {
    return turning * std::log(context / (turns * full_turn)) / (2 * std::log(double{keys.theta}));
  };
  double first = index_for(number_or(rope["beta_fast"], 32));
  double last = index_for(number_or(rope["beta_slow"], 1));
  bool truncate = true;
  rope["truncate"].read(truncate);
  first = std::max(truncate ? std::floor(first) : first, 0.0);
  last = std::min(truncate ? std::ceil(last) : last, turning - 1);
  const double ramp = first == last ? 0.001 : last - first;
  for (double index = 0; float& frequency : rotation.frequencies)
    blend(frequency, 1 - (index++ - first) / ramp, factor);

  const auto gain = [&](double slope) { return 1 + 0.1 * slope * std::log(std::max(factor, 1.0)); };
  double above = 0;
  double below = 0;
  rope["mscale"].read(above, json::not_negative);
  rope["mscale_all_dim"].read(below, json::not_negative);
  rotation.gain = static_cast<float>(above > 0 && below > 0 ? gain(above) / gain(below) : gain(1));
  rope["attention_factor"].read(rotation.gain, positive);
}

std::vector<float> divided(std::vector<float> frequencies, const Field& list) {
  const std::vector<Field> factors = list.items();
  if (factors.size() != frequencies.size())
    list.reject(std::format("has {} items, but a head turns at {} frequencies", factors.size(),
                            frequencies.size()));
  for (auto factor = factors.begin(); float& frequency : frequencies)
    frequency /= static_cast<float>(factor++->number(positive));
  return frequencies;
}

/// Has a factor for each frequency, and others for sequences past the context (Ding et al., 2024).
void longrope(const Field& rope, Index context, double factor, ops::Rotation& rotation) {
  rotation.longest_short = context;
  rotation.long_frequencies = divided(rotation.frequencies, rope["long_factor"]);
  rotation.frequencies = divided(rotation.frequencies, rope["short_factor"]);
  if (context == 1) rope.reject("needs an original_max_position_embeddings above 1");
  if (factor > 1)
    rotation.gain = static_cast<float>(std::sqrt(1 + std::log(factor) / std::log(context)));
  rope["attention_factor"].read(rotation.gain, positive);
}

}  // namespace

ops::Rotation scaled_rotation(const std::string& type, const RopeKeys& keys,
                              const Transformer& model) {
  const Field& rope = keys.parameters;
  ops::Rotation rotation{.head_width = model.head_width};
  for (Index i = 0; i < keys.turning; i += 2)
    rotation.frequencies.push_back(
        1 / std::pow(keys.theta, static_cast<float>(i) / static_cast<float>(keys.turning)));
  // The dynamic type departs from the default only past the model's positions, where no run goes.
  if (type == "default" || type == "dynamic") return rotation;
  if (type == "linear") {
    for (float& frequency : rotation.frequencies)
      frequency /= static_cast<float>(rope["factor"].number(positive));
    return rotation;
  }

  Index context = model.positions;
  rope["original_max_position_embeddings"].read(context, 1);
  context = keys.context.value_or(context);
  const auto tokens = static_cast<double>(context);
  const double factor = number_or(rope["factor"], static_cast<double>(model.positions) / tokens);
  if (type == "llama3") llama3(rope, tokens, rotation);
  if (type == "yarn") yarn(keys, tokens, factor, rotation);
  if (type == "longrope") longrope(rope, context, factor, rotation);
  return rotation;
}

}  // namespace snug::nn
