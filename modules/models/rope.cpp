// The keys of config.json that set the rotary embedding.
module;
#include <algorithm>
#include <boost/json/value.hpp>
#include <cmath>
#include <format>
#include <numbers>
#include <string>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

using json::Field;
using json::LazyObject;
using json::positive;

/// Transformers passes over an empty object, as it does over null.
bool is_given(const Field& field) {
  return field && !(field.is(json::Kind::Object) && field.keys().empty());
}

/// The object that Transformers reads.
Field rope_in(auto& config) {
  return config[is_given(config["rope_scaling"]) ? "rope_scaling" : "rope_parameters"];
}

Field theta_in(const auto& config) {
  const Field rope = rope_in(config);
  return rope.is(json::Kind::Object) && rope["rope_theta"] ? rope["rope_theta"]
                                                           : config["rope_theta"];
}

/// Llama 3 slows the rotations that are long beside its first context, keeps the short ones, and
/// blends the two between.
void stretch_long_waves(ConfigReader& config, Index positions, std::vector<float>& frequencies) {
  const Field rope = rope_in(config);
  const double factor = rope["factor"].number(positive);
  const double low = rope["low_freq_factor"].number(positive);
  const double high = rope["high_freq_factor"].number(positive);
  if (high <= low) rope["high_freq_factor"].reject("must be above low_freq_factor");
  Index context = positions;
  rope["original_max_position_embeddings"].read(context, 1);
  config["original_max_position_embeddings"].read(context, 1);
  for (float& frequency : frequencies) {
    const double turns = static_cast<double>(context) * frequency / (2 * std::numbers::pi);
    const double kept = std::clamp((turns - low) / (high - low), 0.0, 1.0);
    frequency = static_cast<float>(frequency * (kept + (1 - kept) / factor));
  }
}

}  // namespace

std::vector<float> read_frequencies(ConfigReader& config, const Transformer& model) {
  const Index head_width = model.head_width;
  const Field rope = rope_in(config);
  float theta = 10'000;
  config["rope_theta"].read(theta, positive);
  rope["rope_theta"].read(theta, positive);
  for (const Field& part : {config["partial_rotary_factor"], rope["partial_rotary_factor"]})
    if (part && part.number(json::any_number) != 1) part.reject("is not implemented");
  config.refuse_if_true("rope_interleaved");

  std::vector<float> frequencies(head_width / 2);
  for (Index i = 0; i < head_width / 2; ++i)
    frequencies[i] =
        1 / std::pow(theta, static_cast<float>(2 * i) / static_cast<float>(head_width));

  const Field type = rope[rope["rope_type"] ? "rope_type" : "type"];
  if (type.is("llama3")) {
    stretch_long_waves(config, model.positions, frequencies);
  } else if (type.is("linear")) {
    for (float& frequency : frequencies)
      frequency /= static_cast<float>(rope["factor"].number(positive));
  } else if (type && !type.is("default")) {
    type.reject(std::format(
        R"(is "{}", which is not implemented; Snug has "default", "linear" and "llama3")",
        type.string()));
  }
  std::string brief;  // in few digits, since the last ones depend on the maths library
  for (const float frequency : frequencies) brief += std::format(" {:.3g}", frequency);
  config.record("rope_parameters", brief.substr(1));
  return frequencies;
}

void settle_rope(const LazyObject& base, const Field& own, LazyObject& config) {
  if (const Field outer = own["rope_theta"], inner = rope_in(own)["rope_theta"];
      outer && inner && outer.number(positive) != inner.number(positive))
    outer.reject(std::format("would give way to {}; keep one", inner.where()));
  const bool own_scaling = own.has("rope_scaling") || own.has("rope_parameters");
  if (!own_scaling && !own["rope_theta"]) return;
  const Field chosen = own_scaling ? rope_in(own) : rope_in(base);
  if (chosen && !chosen.is(json::Kind::Object)) return;  // reading it names the fault

  // Each of the three may come from the run, and the theta from inside either of the other two.
  Field theta = theta_in(own);
  if (!theta && own["rope_parameters"].is(json::Kind::Object))
    theta = own["rope_parameters"]["rope_theta"];
  if (!theta) theta = theta_in(base);
  if (theta) theta.number(positive);

  boost::json::object rope = chosen ? chosen.value().get_object() : boost::json::object();
  if (!rope.contains("rope_type") && !rope.contains("type")) rope["rope_type"] = "default";
  const bool has_parameters = is_given(config["rope_parameters"]);
  if (theta && (has_parameters || rope.contains("rope_theta"))) rope["rope_theta"] = theta.value();
  if (theta && (!has_parameters || config.has("rope_theta")))
    config.set("rope_theta", theta.value());
  if (has_parameters) config.set("rope_parameters", rope);
  if (is_given(config["rope_scaling"]))
    config.set("rope_scaling", is_given(chosen) ? json::Value(rope) : json::Value());
}

}  // namespace snug::nn
