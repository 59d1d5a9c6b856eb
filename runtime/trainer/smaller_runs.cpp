// The settings that would lower the least budget, and change the results. The planner never
// chooses one, so it tells the user what each would reach.
module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.trainer;

import snug.os;

namespace snug {
namespace {

/// With what it takes to describe and to save each tensor.
Bytes persistent_bytes_of(const Graph& graph) {
  Bytes bytes = 0;
  for (const TensorId id : graph.persistent_tensors())
    bytes += graph.type(id).bytes_for(1) + 2 * kib;
  return bytes;
}

/// A setting that would save less is not worth the mention, nor the search.
Bytes least_saving(const PlanReport& plan) { return std::max(plan.predicted_peak / 10, 4 * mib); }

/// Whether a second graph like this one and its search could take a process past its budget.
bool would_pass(Bytes budget, const Graph& graph) {
  const Bytes peak = peak_resident_bytes();
  return peak <= budget && budget < peak + mib + 8 * kib * static_cast<Index>(graph.nodes().size());
}

/// Each setting, and the run with it.
std::vector<std::pair<std::string, config::Run>> candidates_for(const config::Run& run,
                                                                const Catalog& catalog,
                                                                const PlanReport& plan) {
  std::vector<std::pair<std::string, config::Run>> found;
  const auto with = [&](const std::string& setting) -> config::Run& {
    return found.emplace_back(setting, run).second;
  };
  if (plan.statistics.at_peak[static_cast<std::size_t>(TensorKind::State)] >= least_saving(plan))
    for (const Plugin& plugin : catalog.plugins()) {
      if (plugin.kind != PluginKind::Optimizer || plugin.name == run.optimizer.type) continue;
      config::Optimizer& optimizer = with("optimizer.type=" + plugin.name).optimizer;
      optimizer.type = plugin.name;
      optimizer.options = "{}";
    }
  if (plan.frozen_weights >= least_saving(plan)) {
    with("model.quantize=int8").model.quantize = DType::Q8;
    with("model.quantize=int4").model.quantize = DType::Q4;
  }
  return found;
}

}  // namespace

Bytes TrainerCore::least_budget_like(const TrainerCore& original) {
  for (const Task task : original.further_tasks()) add(task, original.input(task));
  samples = original.samples;
  mixes_lengths = original.mixes_lengths;
  terms = original.terms;
  terms.laid_out = nullptr;
  if (terms.share) terms.share = Share{};
  try {
    return fit({}).report.predicted_peak;
  } catch (const BudgetError& refusal) {
    return refusal.minimum;
  }
}

PlanReport TrainerCore::with_smaller_runs(PlanReport plan, std::optional<Bytes> minimum) const {
  // A disk takes the weights and their state anyway, and a resumed run must stay as it was.
  if (plan.may_offload || !ranks_.alone() || setup_.contents != Contents::Weights) return plan;
  if (!terms.share && would_pass(plan.budget, graph())) return plan;
  const Bytes own = persistent_bytes_of(graph());
  // Graphs that differ only in their optimizer's state need the same beside it, and so one search.
  std::optional<Bytes> beside = minimum ? std::optional(*minimum - own) : std::nullopt;
  TrainerSetup quiet = setup_;
  quiet.notice = [](const std::string&) {};
  for (auto& [setting, other] : candidates_for(run_, catalog_, plan)) {
    other.memory.budget = 0;
    try {
      TrainerCore trainer(other, ranks_, quiet);
      const Bytes held = persistent_bytes_of(trainer.graph());
      if (own - held < least_saving(plan)) continue;
      const bool is_alike = other.model.quantize == run_.model.quantize &&
                            trainer.graph().nodes().size() == graph().nodes().size();
      if (is_alike && !beside) beside = trainer.least_budget_like(*this) - held;
      // For a model of many small layers, planning itself may take more than the run.
      const Bytes planning = terms.share ? 0 : ample_budget(peak_resident_bytes());
      const Bytes least = is_alike ? std::max(align_up(*beside + held, mib), planning)
                                   : trainer.least_budget_like(*this);
      if (least < plan.predicted_peak) plan.smaller_runs.push_back({setting, least});
    } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it does not apply to this run.
    }
  }
  std::ranges::stable_sort(plan.smaller_runs, std::greater{}, &PlanReport::SmallerRun::minimum);
  return plan;
}

}  // namespace snug
