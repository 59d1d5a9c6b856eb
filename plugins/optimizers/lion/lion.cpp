// Chen et al., "Symbolic Discovery of Optimization Algorithms", 2023.
#include <snug/optimizer.hpp>

#include <array>
#include <cstdint>
#include <tuple>

namespace {

using namespace snug::sdk;

class Lion {
 public:
  explicit Lion(const Options& options) : betas_(options.pair("betas", fraction)) {}

  static void lay_out(const Layout& layout) { layout.add_state("mean"); }

  void update(const Piece& piece) const {
    const auto rate = static_cast<float>(piece.learning_rate());
    const auto kept = static_cast<float>(1 - piece.learning_rate() * piece.weight_decay());
    const auto gradient = piece.gradient();
    auto weight = piece.weight();
    auto mean = piece.state(0);
    const auto blend = [&](double beta) {
      return mean * static_cast<float>(beta) + gradient * static_cast<float>(1 - beta);
    };
    assign(std::tie(weight, mean), weight * kept - xt::sign(blend(betas_[0])) * rate,
           blend(betas_[1]));
  }

 private:
  std::array<double, 2> betas_;
};

}  // namespace

const snug_plugin* snug_plugin_entry(std::uint32_t host_abi_version) {
  static const Optimizer<Lion> plugin(
      "lion", "Steps by the sign of the momentum. It keeps 4 bytes for each weight.",
      {{"betas", SNUG_LIST, "[0.9, 0.99]", "the mean's share in the step, and in the next mean"}},
      {.learning_rate = 1e-4});
  return plugin.offer(host_abi_version);
}
