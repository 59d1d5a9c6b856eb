#include <snug/adamw.hpp>

#include <cstdint>

namespace {

using namespace snug::sdk;

struct Adamw : adamw::Formulas {
  using Formulas::Formulas;

  static void lay_out(const Layout& layout) {
    layout.add_state("mean");
    layout.add_state("variance");
  }
  void update(const Piece& piece) const { apply(piece, piece.state(0), piece.state(1)); }
};

}  // namespace

const snug_plugin* snug_plugin_entry(std::uint32_t host_abi_version) {
  static const Optimizer<Adamw> plugin(
      "adamw", "Adam with decoupled weight decay. It keeps 8 bytes for each weight.",
      {adamw::betas_option, adamw::eps_option}, adamw::defaults);
  return plugin.offer(host_abi_version);
}
