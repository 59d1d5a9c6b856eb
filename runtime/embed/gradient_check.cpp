module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <format>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.embed;

import :layer_probe;

namespace snug {
namespace {

constexpr Index samples = 3;
constexpr std::size_t most_elements = 96;  ///< that are tried in one array

bool same_bits(std::span<const float> a, std::span<const float> b) {
  return std::ranges::equal(std::as_bytes(a), std::as_bytes(b));
}

/// What would make the layer's results depend on the plan.
std::optional<std::string> impurity(LayerProbe probe, const CustomLayer& layer,
                                    std::size_t inputs) {
  const auto same = [](const LayerProbe::Array& a, const LayerProbe::Array& b) {
    return same_bits(a.values, b.values);
  };
  const LayerProbe first = probe;
  probe.forward();
  if (!same(probe.output, first.output)) return "forward gives another result when it runs again";
  probe.backward();
  if (!std::ranges::equal(probe.gradients, first.gradients, same))
    return "backward gives another result when it runs again";
  if (layer.mixes_samples) return std::nullopt;

  // The last sample becomes a copy of the first.
  for (LayerProbe::Array& input : std::span(probe.operands).first(inputs)) {
    const Index size = std::ssize(input.values) / samples;
    std::copy_n(input.values.begin(), size, input.values.end() - size);
  }
  probe.forward();
  const std::size_t others = first.output.values.size() / samples * (samples - 1);
  if (!same_bits(std::span(probe.output.values).first(others),
                 std::span(first.output.values).first(others)))
    return "one sample changes another's output; if that is meant, set mixes_samples";
  return std::nullopt;
}

/// The slope, along one element, of the output's dot product with its gradient.
double central_difference(LayerProbe& probe, float& element, float step) {
  const float middle = element;
  const float high = element = middle + step;
  probe.forward();
  const std::vector<float> above = probe.output.values;
  const float low = element = middle - step;
  probe.forward();
  element = middle;
  double rise = 0;
  for (std::size_t i = 0; i < above.size(); ++i)
    rise += (double{above[i]} - probe.output.values[i]) * probe.output_gradient.values[i];
  return rise / (high - low);
}

void compare(LayerProbe& probe, std::size_t operand, const std::string& name,
             const GradientCheckOptions& options, GradientCheck& check) {
  const std::vector<float>& gradient = probe.gradients[operand].values;
  const float step = (options.most - options.least) / 512;
  // A step that spans a kink misleads, and so does one that is lost in rounding.
  const std::array steps{step, step / 8, step / 64, step * 8, step * 32};

  probe.forward();
  double rounding = 0;
  for (std::size_t i = 0; i < probe.output.values.size(); ++i)
    rounding =
        std::fmax(rounding, std::numeric_limits<float>::epsilon() *
                                std::abs(probe.output.values[i] * probe.output_gradient.values[i]));
  // Errors are relative to at least this: what can be resolved, and a share of the largest element.
  double floor = std::max(4 * rounding / steps.back() / options.tolerance, 1e-30);
  for (const float value : gradient) floor = std::fmax(floor, 0.05 * std::abs(value));

  for (std::size_t trial = 0; trial < std::min(gradient.size(), most_elements); ++trial) {
    const std::size_t at = gradient.size() <= most_elements
                               ? trial
                               : RandomKey(options.seed).fork(trial).bits() % gradient.size();
    float& element = probe.operands[operand].values[at];
    double error = std::numeric_limits<double>::infinity();
    double slope = 0;
    for (const float length : steps) {
      const double found = central_difference(probe, element, length);
      const double gap =
          (std::abs(found - gradient[at]) + rounding / length) / std::max(std::abs(found), floor);
      if (length == step || gap < error) slope = found;
      error = std::fmin(error, gap);
      if (error <= options.tolerance) break;
    }
    if (error <= check.worst_error) continue;
    check = {error <= options.tolerance, error,
             std::format("at element {} of {}, backward gives {:.6g} and finite differences {:.6g}",
                         at, name, gradient[at], slope)};
  }
}

}  // namespace

GradientCheck check_gradients(const CustomLayer& layer, const std::vector<Shape>& inputs,
                              const GradientCheckOptions& options) {
  check_definition(layer);
  if (!layer.backward) throw InputError("the layer has no backward function to check");
  if (inputs.empty()) throw InputError("the check needs the shape of at least one input");
  for (const Shape& shape : inputs) check_shape(shape, Shape::max_rank - 1, "an input");
  const bool sensible = options.least < options.most && options.tolerance > 0;
  if (!sensible) throw InputError("the check needs least < most, and a tolerance above 0");

  LayerProbe probe(layer, inputs, samples, options);
  probe.forward();
  probe.backward();
  if (const auto fault = impurity(probe, layer, inputs.size())) return {false, 0, *fault};

  GradientCheck check;
  for (std::size_t i = 0; i < probe.operands.size(); ++i)
    compare(probe, i,
            i < inputs.size() ? std::format("input {}", i)
                              : "weight \"" + layer.weights[i - inputs.size()].name + '"',
            options, check);
  return check;
}

}  // namespace snug
