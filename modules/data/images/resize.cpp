module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <iterator>
#include <numbers>
#include <span>
#include <vector>

module snug.images;

import :resize;

namespace snug::data {
namespace {

/// It leaves an int32 room for 8 bits of a pixel, a sign and a filter's overshoot.
constexpr int fraction_bits = 22;

double sinc(double x) {
  return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi);
}

double weight_at(Resample filter, double distance) {
  const double x = std::abs(distance);
  if (filter == Resample::Bilinear) return std::max(1 - x, 0.0);
  if (filter == Resample::Lanczos) return x < 3 ? sinc(x) * sinc(x / 3) : 0;
  // Keys' cubic, with a = -1/2.
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? (((x - 5) * x + 8) * x - 4) * -0.5 : 0;
}

double scale_of(const Axis& axis) {
  return static_cast<double>(axis.from) / static_cast<double>(axis.to);
}

/// Shrinking widens the filter, so that every source counts.
double spread_of(const Axis& axis) { return std::max(scale_of(axis), 1.0); }

double radius_of(const Axis& axis) {
  constexpr std::array radii{1.0, 2.0, 3.0};
  return radii[static_cast<int>(axis.filter)] * spread_of(axis);
}

/// Among the sources of the axis before it is mirrored.
double centre_of(const Axis& axis, Index result) {
  const Index place = axis.first + (axis.is_mirrored ? axis.count - 1 - result : result);
  return (static_cast<double>(place) + 0.5) * scale_of(axis);
}

Index nearest(double place) { return static_cast<Index>(std::floor(place + 0.5)); }

Axis::Window window_about(const Axis& axis, double centre) {
  const Index first = std::max<Index>(nearest(centre - radius_of(axis)), 0);
  const Index end = std::min(nearest(centre + radius_of(axis)), axis.from);
  return {first, end - first};
}

std::uint8_t rounded(std::int32_t sum) {
  return static_cast<std::uint8_t>(
      std::clamp((sum + (1 << (fraction_bits - 1))) >> fraction_bits, 0, 255));
}

template <int Channels>
void convolve(const std::uint8_t* sources, std::span<const std::int32_t> weights,
              std::uint8_t* into) {
  std::array<std::int32_t, Channels> sums{};
  for (const std::int32_t weight : weights)
    for (std::int32_t& sum : sums) sum += *sources++ * weight;
  std::ranges::transform(sums, into, rounded);
}

}  // namespace

Axis::Window Axis::window(Index result) const {
  const Window plain = window_about(*this, centre_of(*this, result));
  return is_mirrored ? Window{from - plain.first - plain.count, plain.count} : plain;
}

Index Axis::widest_window() const {
  return std::min(static_cast<Index>(std::ceil(radius_of(*this))) * 2 + 1, from);
}

Index Axis::overlap() const {
  Index most = 1;
  for (Index oldest = 0, newest = 0; newest < count; ++newest) {
    while (window(oldest).first + window(oldest).count <= window(newest).first) ++oldest;
    most = std::max(most, newest - oldest + 1);
  }
  return most;
}

std::vector<std::int32_t> Axis::weights() const {
  const Index stride = widest_window();
  const double narrowing = 1 / spread_of(*this);
  std::vector<std::int32_t> all(count * stride);
  std::vector<double> exact(stride);
  for (Index result = 0; result < count; ++result) {
    const double centre = centre_of(*this, result);
    const Window sources = window_about(*this, centre);
    double total = 0;
    for (Index at = 0; at < sources.count; ++at) {
      const double distance = static_cast<double>(sources.first + at) - centre + 0.5;
      total += exact[at] = weight_at(filter, distance * narrowing);
    }
    for (Index at = 0; at < sources.count; ++at)
      all[result * stride + (is_mirrored ? sources.count - 1 - at : at)] =
          static_cast<std::int32_t>(std::lround(exact[at] / total * (1 << fraction_bits)));
  }
  return all;
}

Bytes ResizePlan::bytes() const {
  Bytes bytes = summed_values() * (down.overlap() * 4 + 1) + down.count * across.count * channels;
  for (const Axis& axis : {down, across})
    bytes += axis.widest_window() * (axis.count * 4 + 8) + axis.count * Bytes{sizeof(Axis::Window)};
  return bytes;
}

Resizer::Resizer(const ResizePlan& plan)
    : plan_(plan),
      down_weights_(plan.down.weights()),
      across_weights_(plan.across.weights()),
      across_windows_(plan.across.count),
      sums_(plan.down.overlap() * plan.summed_values()),
      between_(plan.summed_values()),
      pixels_(plan.down.count * plan.across.count * plan.channels) {
  for (Index x = 0; x < plan.across.count; ++x) across_windows_[x] = plan.across.window(x);
}

void Resizer::add(std::span<const std::uint8_t> row) {
  const Axis& down = plan_.down;
  const Index y = added_++;
  if (finished_ == down.count || y < down.window(finished_).first) return;
  if (!plan_.is_down_first) {
    resize_across(row.data(), between_.data());
    row = between_;
  }
  for (Index result = finished_; result < down.count && down.window(result).first <= y; ++result) {
    const std::int32_t weight =
        down_weights_[result * down.widest_window() + y - down.window(result).first];
    const std::span sums = sums_of(result);
    for (Index at = 0; at < std::ssize(sums); ++at) sums[at] += row[at] * weight;
  }
  while (finished_ < down.count &&
         down.window(finished_).first + down.window(finished_).count == added_)
    finish_row();
}

void Resizer::resize_across(const std::uint8_t* row, std::uint8_t* into) const {
  const Index stride = plan_.across.widest_window();
  for (Index x = 0; x < plan_.across.count; ++x) {
    const auto [first, count] = across_windows_[x];
    const std::span weights = std::span(across_weights_).subspan(x * stride, count);
    if (plan_.channels == 3)
      convolve<3>(row + first * 3, weights, into + x * 3);
    else
      convolve<1>(row + first, weights, into + x);
  }
}

std::span<std::int32_t> Resizer::sums_of(Index result) {
  const Index values = plan_.summed_values();
  return std::span(sums_).subspan(result * values % std::ssize(sums_), values);
}

void Resizer::finish_row() {
  const std::span sums = sums_of(finished_);
  std::uint8_t* into = &pixels_[finished_++ * plan_.across.count * plan_.channels];
  std::ranges::transform(sums, plan_.is_down_first ? between_.data() : into, rounded);
  if (plan_.is_down_first) resize_across(between_.data(), into);
  std::ranges::fill(sums, 0);
}

}  // namespace snug::data
