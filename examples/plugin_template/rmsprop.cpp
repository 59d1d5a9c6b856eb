// An optimizer: RMSprop, which divides each gradient by the root of its recent squares.
#include <snug/optimizer.hpp>

namespace {

using namespace snug::sdk;

struct Rmsprop {
  explicit Rmsprop(const Options& options)
      : alpha(static_cast<float>(options.number("alpha", fraction))) {}

  static void lay_out(const Layout& layout) { layout.add_state("mean_square"); }

  void update(const Piece& piece) const {
    const auto rate = static_cast<float>(piece.learning_rate());
    const auto decay = static_cast<float>(piece.weight_decay());
    const auto gradient = piece.gradient();
    auto weight = piece.weight();
    auto mean_square = piece.state(0);
    mean_square = alpha * mean_square + (1 - alpha) * xt::square(gradient);
    weight -= rate * (gradient / (xt::sqrt(mean_square) + 1e-8F) + decay * weight);
  }

  float alpha;
};

}  // namespace

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const Optimizer<Rmsprop> plugin(
      "rmsprop", "Divides each gradient by the root of its recent squares.",
      {{"alpha", SNUG_NUMBER, "0.99", "how much of the mean square an update keeps"}},
      {.learning_rate = 1e-3});
  return plugin.offer(host_abi_version);
}
