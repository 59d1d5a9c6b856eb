module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <string>

module snug.report;

namespace snug {
namespace {

constexpr double worth_saying = 0.02;  // of a step's time

/// The settings that keep the plan from the plain one, however large the budget.
std::string pins_of(const PlanReport& plan) {
  const bool strategy = plan.strategy_is_pinned && plan.extra_compute > 0;
  const bool split = plan.split_is_pinned && plan.micro_batch < plan.batch;
  if (strategy) return split ? "the strategy and the micro-batch" : "the strategy";
  return split ? "the micro-batch" : "";
}

std::optional<std::string> to_go_faster(const PlanReport& plan) {
  if (plan.slowdown < worth_saying) return std::nullopt;
  const std::string pins = pins_of(plan);
  const std::string gain =
      std::format("about {:.0f}% less time", 100 * plan.slowdown / (1 + plan.slowdown));
  const Bytes ample = ample_budget(plan.plain_peak);
  if (plan.budget >= ample) {
    if (pins.empty()) return std::nullopt;
    return std::format(R"(Leave {} on "auto": the budget has room for a plan that takes {}.)", pins,
                       gain);
  }
  const bool splitting_may_help =
      plan.split_is_pinned && plan.extra_compute >= worth_saying && plan.micro_batch > 1;
  return std::format(
      "More memory{}: in {}MiB the whole batch runs at once with nothing recomputed, in {}.{}",
      pins.empty() ? "" : std::format(R"(, with {} on "auto")", pins), ample / mib, gain,
      splitting_may_help
          ? R"( In this budget, a micro-batch on "auto" may cost less than recomputing.)"
          : "");
}

const char* to_train_less(const PlanReport& plan) {
  if (plan.adapter_weights == 0) return "freeze weights";
  return 2 * plan.adapter_weights > plan.trained_weights ? "lower model.lora.rank"
                                                         : "name less in model.lora.train";
}

std::string to_hold_less(const PlanReport& plan) {
  if (plan.may_offload) return "lower memory.budget, so that more goes to disk";
  // A trained weight has a gradient too.
  if (plan.frozen_weights > 2 * plan.trained_weights)
    return "name a folder on a disk in memory.offload.dir and lower memory.budget";
  return std::format("{} or shrink the model", to_train_less(plan));
}

std::string to_use_less(const PlanReport& plan) {
  struct Part {
    Bytes bytes;
    const char* name;
    std::string remedy;
  };
  using enum TensorKind;
  const auto held = [&](TensorKind kind) {
    return plan.statistics.at_peak[static_cast<std::size_t>(kind)];
  };
  const Part largest = std::ranges::max(
      {Part{held(Activation) + held(Input) + plan.prefetch, "activations and samples",
            "lower memory.budget"},
       Part{plan.packed_weights, "packed copies of weights", "lower memory.budget"},
       Part{held(Parameter) + held(Gradient), "weights and gradients", to_hold_less(plan)},
       Part{plan.trains ? held(State) : 0, "the optimizer's tensors",
            std::format("{} or choose an optimizer.type that keeps less", to_train_less(plan))},
       Part{plan.threads > 1 ? held(Scratch) : 0, "scratch buffers", "use fewer threads"}},
      {}, &Part::bytes);
  if (largest.bytes < plan.predicted_peak / 10)
    return "there is little to do; most of the peak is the runtime.";
  return std::format("{}: {} take {}.", largest.remedy, largest.name, format_bytes(largest.bytes));
}

}  // namespace

std::string list_smaller_runs(const PlanReport& plan) {
  if (plan.smaller_runs.empty()) return "";
  std::string text = "\nThese settings change the results, and each would fit in less:";
  for (const auto& [setting, minimum] : plan.smaller_runs)
    text += std::format("\n  {:<26} {:>6}MiB", setting, minimum / mib);
  return text;
}

std::string advice(const PlanReport& plan) {
  if (plan.predicted_peak > plan.budget)
    return std::format("Raise memory.budget: this is the smallest plan.{}{}{}",
                       plan.disk.advisable ? " " : "", plan.disk.advisable ? try_offload : "",
                       list_smaller_runs(plan));
  return to_go_faster(plan).value_or("More memory would gain little speed. To use less, " +
                                     to_use_less(plan)) +
         list_smaller_runs(plan);
}

}  // namespace snug
