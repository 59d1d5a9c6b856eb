// An optimizer that measures each weight first: LARS, whose rate follows the weight's norm.
#include <snug/optimizer.hpp>

#include <cmath>

namespace {

using namespace snug::sdk;

struct Lars {
  explicit Lars(const Options& options)
      : momentum(static_cast<float>(options.number("momentum", fraction))) {}

  static void lay_out(const Layout& layout) {
    layout.add_state("velocity");
    layout.ask_passes(1, 2);
  }

  static auto direction(const Piece& piece) {
    return piece.gradient() + static_cast<float>(piece.weight_decay()) * piece.weight();
  }

  static void measure(const Piece& piece) {
    piece.sums()(0) += total(xt::square(piece.weight()));
    piece.sums()(1) += total(xt::square(direction(piece)));
  }

  void update(const Piece& piece) const {
    const auto squares = piece.statistics();
    const float trust = squares(0) > 0 && squares(1) > 0 ? std::sqrt(squares(0) / squares(1)) : 1;
    auto velocity = piece.state(0);
    velocity = momentum * velocity + trust * direction(piece);
    piece.weight() -= static_cast<float>(piece.learning_rate()) * velocity;
  }

  float momentum;
};

}  // namespace

const snug_plugin* snug_plugin_entry(uint32_t host_abi_version) {
  static const Optimizer<Lars> plugin(
      "lars", "Scales each weight's step to the weight's own norm.",
      {{"momentum", SNUG_NUMBER, "0.9", "how much of the velocity an update keeps"}});
  return plugin.offer(host_abi_version);
}
