// The formulas are PyTorch's.
#include <snug/optimizer.hpp>

#include <cstdint>
#include <tuple>

namespace {

using namespace snug::sdk;

class Sgd {
 public:
  explicit Sgd(const Options& options)
      : momentum_(static_cast<float>(options.number("momentum", not_negative))) {}

  void lay_out(const Layout& layout) const {
    if (momentum_ != 0) layout.add_state("velocity");
  }

  void update(const Piece& piece) const {
    const auto rate = static_cast<float>(piece.learning_rate());
    auto weight = piece.weight();
    const auto direction = piece.gradient() + weight * static_cast<float>(piece.weight_decay());
    if (momentum_ == 0) {
      weight -= direction * rate;
      return;
    }
    auto velocity = piece.state(0);
    assign(std::tie(velocity, weight), direction + velocity * momentum_, weight - velocity * rate);
  }

 private:
  float momentum_;
};

}  // namespace

const snug_plugin* snug_plugin_entry(std::uint32_t host_abi_version) {
  static const Optimizer<Sgd> plugin(
      "sgd", "Gradient descent. It keeps nothing, or 4 bytes for each weight with momentum.",
      {{"momentum", SNUG_NUMBER, "0", "how much of the velocity an update keeps"}},
      {.learning_rate = 1e-3, .fine_tuning_rate = 1e-3});
  return plugin.offer(host_abi_version);
}
