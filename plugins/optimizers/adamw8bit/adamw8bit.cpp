// AdamW with each moment in a byte, scaled by the largest in its block, after Dettmers et al.,
// "8-bit Optimizers via Block-wise Quantization", 2022. The variance is coded by its fourth root,
// so that small ones keep their precision. The mean is coded as a share of the variance's root,
// which is about the step that it makes: no rounding then moves a weight far, however small its
// gradient.
#include <snug/adamw.hpp>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <numbers>
#include <tuple>

namespace {

using namespace snug::sdk;

constexpr std::size_t block = 256;
constexpr float most_mean = 127;
constexpr float most_variance = 255;

/// An update moves the variance by far less than one code, so rounding to the nearest would lose
/// it. Adding this before rounding down is right on average. Over the updates it fills 0 to 1
/// evenly, short of the ends, where a code could pass its largest.
float dither(std::uint64_t update, std::size_t block_number) {
  const double sum = static_cast<double>(update) * std::numbers::phi +
                     static_cast<double>(block_number) * std::numbers::sqrt2;
  return static_cast<float>(0.0005 + 0.999 * (sum - std::floor(sum)));
}

/// One block of the state.
struct Block {
  View<std::int8_t> mean;
  View<std::uint8_t> variance;
  float& mean_scale;
  float& variance_scale;

  void decode(View<float> means, View<float> variances) const {
    const auto spread = xt::square(variance * (1 / most_variance)) * std::sqrt(variance_scale);
    assign(std::tie(means, variances), mean * spread * (mean_scale / most_mean),
           xt::square(spread));
  }

  /// It uses up the two views.
  void encode(View<float> means, View<float> variances, float offset) {
    variance_scale = largest(variances);
    View<float>& spreads = variances;
    assign(std::tie(spreads, means), xt::sqrt(variances),
           xt::where(spreads > 0.0F, means / spreads, 0.0F));
    mean_scale = largest(xt::abs(means));
    const auto per_unit = [](float most, float scale) {
      return scale > 1e-30F ? most / scale : 0;  // any smaller, and the quotient would overflow
    };
    const auto root =
        xt::sqrt(spreads) * per_unit(most_variance, std::sqrt(std::sqrt(variance_scale)));
    // A variance is never rounded to zero, which would take the mean with it.
    assign(std::tie(mean, variance), xt::floor(means * per_unit(most_mean, mean_scale) + offset),
           xt::maximum(root + offset, xt::sign(spreads)));
  }
};

struct Adamw8bit : adamw::Formulas {
  using Formulas::Formulas;

  static void lay_out(const Layout& layout) {
    layout.add_state<std::int8_t>("mean");
    layout.add_state<std::uint8_t>("variance");
    layout.add_state("mean_scale", block);
    layout.add_state("variance_scale", block);
  }

  void update(const Piece& piece) const {
    const View<float> means = piece.scratch(0);
    const View<float> variances = piece.scratch(1);
    const auto for_each_block = [&](const auto& visit) {
      for (std::size_t first = 0; first < piece.size(); first += block) {
        const std::size_t size = std::min(block, piece.size() - first);
        visit(Block{piece.state<std::int8_t>(0).part(first, size),
                    piece.state<std::uint8_t>(1).part(first, size), piece.state(2)(first / block),
                    piece.state(3)(first / block)},
              means.part(first, size), variances.part(first, size),
              (piece.first() + first) / block);
      }
    };
    for_each_block([](const Block& codes, auto m, auto v, std::size_t) { codes.decode(m, v); });
    apply(piece, means, variances);
    for_each_block([&](Block codes, auto m, auto v, std::size_t number) {
      codes.encode(m, v, dither(piece.update(), number));
    });
  }
};

}  // namespace

const snug_plugin* snug_plugin_entry(std::uint32_t host_abi_version) {
  static const Optimizer<Adamw8bit> plugin(
      "adamw8bit", "AdamW with its moments in 8 bits. It keeps 2 bytes for each weight.",
      {adamw::betas_option, adamw::eps_option}, adamw::defaults);
  return plugin.offer(host_abi_version);
}
