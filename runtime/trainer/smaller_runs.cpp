// The settings that would lower the least budget by changing what is learned. The planner never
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

namespace snug {
namespace {

Bytes persistent_bytes_of(const Graph& graph) {
  Bytes bytes = 0;
  for (const TensorId id : graph.persistent_tensors()) bytes += graph.type(id).bytes_for(1);
  return bytes;
}

/// Each takes a search of its own, so one that could save less than this is left out.
Bytes least_saving(const PlanReport& plan) { return std::max(plan.predicted_peak / 10, 4 * mib); }

}  // namespace

std::optional<Bytes> TrainerCore::least_budget_of(config::Run other, Bytes saving) const {
  TrainerSetup setup = setup_;
  setup.notice = [](const std::string&) {};
  other.memory.budget = 0;
  try {
    TrainerCore trainer(other, ranks_, std::move(setup));
    if (persistent_bytes_of(trainer.graph()) > persistent_bytes_of(graph()) - saving)
      return std::nullopt;
    for (const Task task : further_tasks()) trainer.add(task, input(task));
    trainer.samples = samples;
    trainer.mixes_lengths = mixes_lengths;
    trainer.terms = terms;
    trainer.terms.laid_out = nullptr;
    if (terms.share) trainer.terms.share = Share{};
    trainer.fit({});
  } catch (const BudgetError& refusal) {
    return refusal.minimum;
  } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): it does not apply to this run.
  }
  return std::nullopt;
}

PlanReport TrainerCore::with_smaller_runs(PlanReport plan) const {
  // A disk takes the weights and their state anyway, and a resumed run must stay as it was.
  if (plan.may_offload || !ranks_.alone() || setup_.contents != Contents::Weights) return plan;
  const Bytes saving = least_saving(plan);
  const auto add = [&](const std::string& setting, const config::Run& other) {
    if (const auto least = least_budget_of(other, saving); least && *least < plan.predicted_peak)
      plan.smaller_runs.push_back({setting, *least});
  };
  if (plan.trains && plan.statistics.at_peak[static_cast<std::size_t>(TensorKind::State)] >= saving)
    for (const Plugin& plugin : catalog_.plugins()) {
      if (plugin.kind != PluginKind::Optimizer || plugin.name == run_.optimizer.type) continue;
      config::Run other = run_;
      other.optimizer.type = plugin.name;
      other.optimizer.options = "{}";
      add("optimizer.type=" + plugin.name, other);
    }
  std::ranges::stable_sort(plan.smaller_runs, std::greater{}, &PlanReport::SmallerRun::minimum);
  return plan;
}

}  // namespace snug
