module;
#include <algorithm>
#include <cmath>
#include <numbers>

module snug.models;

namespace snug::nn {

double LearningRate::at(Index update, double done) const {
  if (update <= warmup) return peak * static_cast<double>(update) / static_cast<double>(warmup);
  if (decay == Decay::Constant) return peak;
  const auto span = static_cast<double>(std::max<Index>(total - warmup, 1));
  const double progress = std::clamp((done - static_cast<double>(warmup)) / span, 0.0, 1.0);
  const double left =
      decay == Decay::Linear ? 1 - progress : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return floor + (peak - floor) * left;
}

}  // namespace snug::nn
