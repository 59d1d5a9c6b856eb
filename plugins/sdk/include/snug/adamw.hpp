// AdamW's formulas, which are PyTorch's, over moments in float32. Experimental, and header-only.
#pragma once

#include <snug/optimizer.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <limits>
#include <tuple>

namespace snug::sdk::adamw {

inline constexpr Option betas_option{"betas", SNUG_LIST, "[0.9, 0.999]",
                                     "how much of the mean and of the variance an update keeps"};
inline constexpr Option eps_option{"eps", SNUG_NUMBER, "1e-8", "added to the root of the variance"};
inline constexpr Defaults defaults{
    .learning_rate = 1e-3, .weight_decay = 0.01, .fine_tuning_rate = 5e-5};

class Formulas {
 public:
  explicit Formulas(const Options& options)
      : betas_(options.pair("betas", fraction)),
        log_betas_{std::log(betas_[0]), std::log(betas_[1])},
        eps_(options.number("eps", positive)) {}

  [[gnu::always_inline]] void apply(const Piece& piece, View<float> mean,
                                    View<float> variance) const {
    // The moments start at zero, and so far hold only this share of their true size.
    const auto share = [&](std::size_t moment) {
      return 1 - std::exp(log_betas_[moment] * static_cast<double>(piece.update()));
    };
    const auto kept = static_cast<float>(1 - piece.learning_rate() * piece.weight_decay());
    const double root = std::sqrt(share(1));
    const auto step = static_cast<float>(piece.learning_rate() * root / share(0));
    const auto eps = std::max(static_cast<float>(eps_ * root), std::numeric_limits<float>::min());

    const auto gradient = piece.gradient();
    auto weight = piece.weight();
    assign(std::tie(mean, variance, weight),
           xt::fma(gradient - mean, static_cast<float>(1 - betas_[0]), mean),
           xt::fma(xt::square(gradient) - variance, static_cast<float>(1 - betas_[1]), variance),
           xt::fma(mean / (xt::sqrt(variance) + eps), -step, weight * kept));
  }

 private:
  std::array<double, 2> betas_;
  std::array<double, 2> log_betas_;  ///< each piece needs their powers, and exp is quicker than pow
  double eps_;
};

}  // namespace snug::sdk::adamw
