module;
#include <algorithm>
#include <array>
#include <format>
#include <string>

module snug.report;

namespace snug {
namespace {

constexpr double worth_saying = 0.02;  // of a step's time

std::string to_go_faster(const PlanReport& plan) {
  const double gain = 100 * plan.slowdown / (1 + plan.slowdown);
  if (plan.budget > plan.plain_peak + 4 * mib)
    return std::format(
        R"(Leave the strategy and the micro-batch on "auto": the budget has room for a plan that )"
        "takes about {:.0f}% less time.",
        gain);
  const bool splitting_may_help = plan.extra_compute >= worth_saying && plan.micro_batch > 1;
  return std::format(
      "More memory: at {} the whole batch runs at once with nothing recomputed, in about {:.0f}% "
      "less time.{}",
      format_bytes(plan.plain_peak), gain,
      plan.split_is_pinned && splitting_may_help
          ? R"( Or leave the micro-batch on "auto", since a smaller one may cost less than recomputing.)"
          : "");
}

const char* to_use_less(const PlanReport& plan) {
  const auto& at_peak = plan.statistics.at_peak;
  const auto* const largest = std::ranges::max_element(at_peak);
  if (plan.runtime() > *largest) return "there is little to do; the largest part is the runtime.";
  switch (static_cast<TensorKind>(largest - at_peak.begin())) {
    case TensorKind::State:
      return R"(freeze weights or use "sgd" without momentum; optimizer state is the largest part.)";
    case TensorKind::Parameter:
    case TensorKind::Gradient:
      return "freeze weights or shrink the model; weights and gradients are the largest part.";
    case TensorKind::Scratch:
      return "use fewer threads; their scratch is the largest part.";
    default:
      return "lower memory.budget; activations are the largest part, and the planner can trade "
             "them for time.";
  }
}

}  // namespace

std::string advice(const PlanReport& plan) {
  if (plan.predicted_peak > plan.budget)
    return std::format("Raise memory.budget: this is the smallest plan.{}{}",
                       plan.disk.advisable ? " " : "", plan.disk.advisable ? try_offload : "");
  if (plan.slowdown >= worth_saying) return to_go_faster(plan);
  return std::string("More memory would gain little speed. To use less, ") + to_use_less(plan);
}

}  // namespace snug
