module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <string>
#include <vector>

#include "chain.hpp"

module snug.torch;

namespace snug_torch {
namespace {

std::string times(int count) { return count > 1 ? std::format(" {} times", count) : ""; }

std::string fate_of(const BlockPlan& plan) {
  const std::string whole = "recomputed" + times(plan.repeats);
  const std::string cheap = "rebuilt from its products" + times(plan.repeats_from_products);
  if (plan.repeats_from_products == 0) return plan.repeats == 0 ? "kept" : whole;
  return plan.repeats == 0 ? cheap : whole + ", and " + cheap;
}

}  // namespace

std::string text_of(const Chain& chain, const ChainPlan& plan) {
  const Plan& summary = plan.summary;
  std::string text = std::format(
      "{} at the peak, of a budget of {}; with nothing recomputed, {}\n"
      "strategy {}, for {:.0f}% more compute\n\n",
      snug::format_bytes(summary.predicted_peak_bytes), snug::format_bytes(summary.budget_bytes),
      snug::format_bytes(summary.plain_peak_bytes), summary.strategy, 100 * summary.extra_compute);

  const auto label = [](const Block& block) { return block.name + " (" + block.type + ")"; };
  std::size_t width = 5;
  for (const Block& block : chain.blocks) width = std::max(width, label(block).size());
  const auto row = [&](const std::string& layer, const std::string& block, const std::string& saves,
                       const std::string& time, const std::string& fate) {
    return std::format("{:>5}  {:<{}}  {:>10}  {:>9}  {}", layer, block, width, saves, time, fate);
  };
  text += row("layer", "block", "saves", "forward", "activations");
  for (std::size_t layer = 0; layer < chain.blocks.size(); ++layer) {
    const Block& block = chain.blocks[layer];
    const bool passed_on = block.saves_output ||
                           (layer + 1 < chain.blocks.size() && chain.blocks[layer + 1].saves_input);
    text += '\n' + row(std::to_string(layer), label(block),
                       snug::format_bytes(block.saved + (passed_on ? block.output : 0)),
                       std::format("{:.1f} ms", 1e3 * block.forward_seconds),
                       fate_of(plan.blocks[layer]));
  }
  return text;
}

}  // namespace snug_torch
