#include <filesystem>
#include <format>
#include <optional>

#include "chain.hpp"

import snug.options;
import snug.torch;

namespace snug_torch {

struct Planner::Parts {
  explicit Parts(const std::string& settings) : run(snug::config::parse_adapter_run(settings)) {
    if (!run.memory.budget) throw Error(R"(memory.budget needs a size, such as "600MiB")");
    if (const auto& name = run.checkpointing.strategy)
      catalog.find(snug::PluginKind::Checkpointing, *name);
  }

  snug::Outcome search(const ChainProblem& problem, const snug::Workload& workload,
                       double effort) const {
    snug::Outcome outcome =
        find_schedule(catalog, workload.problem, *run.memory.budget - workload.overhead,
                      {.strategy = run.checkpointing.strategy,
                       .options = run.checkpointing.options,
                       .effort = effort,
                       .workspace = 32 * snug::mib});
    snug::Choice& choice = outcome.choice;
    choice.schedule = problem.runnable(choice.schedule);
    snug::verify_order(workload.problem, choice.schedule);
    choice.bytes = problem.peak(choice.schedule);
    outcome.fits = choice.bytes <= *run.memory.budget;
    return outcome;
  }

  /// The least budget must work when it is tried, so it cannot rest on times, which vary.
  snug::Outcome search(const ChainProblem& problem, double effort) const {
    snug::Workload workload = problem.workload();
    if (workload.overhead <= *run.memory.budget)  // or no search could fit
      if (snug::Outcome outcome = search(problem, workload, effort); outcome.fits) return outcome;
    for (const snug::OpId op : workload.problem.ops.ids()) workload.problem.ops[op].cost = 1;
    return search(problem, workload, effort);
  }

  snug::config::PlanOptions run;
  snug::Catalog catalog{run.plugins};
};

Planner::Planner(const std::string& settings)
    : parts_(translating([&] { return std::make_shared<const Parts>(settings); })) {}

std::int64_t Planner::budget() const { return *parts_->run.memory.budget; }

ChainPlan Planner::plan(const Chain& chain, double effort) const {
  const ChainProblem problem(chain);
  const snug::Outcome outcome = translating([&] { return parts_->search(problem, effort); });
  const snug::Choice& choice = outcome.choice;
  const snug::Problem& timed = problem.workload().problem;
  const snug::Schedule plain = baseline(timed);
  if (!outcome.fits)
    throw BudgetError(
        std::format("the model does not fit in {}; the least budget for this input is {} bytes "
                    "({}), and with nothing recomputed it takes {}",
                    snug::format_bytes(budget()), choice.bytes, snug::format_bytes(choice.bytes),
                    snug::format_bytes(problem.peak(plain))),
        choice.bytes);

  ChainPlan plan{problem.runs_of(choice.schedule),
                 {.budget_bytes = budget(),
                  .predicted_peak_bytes = choice.bytes,
                  .plain_peak_bytes = problem.peak(plain),
                  .extra_compute = cost_of(timed, choice.schedule) / cost_of(timed, plain) - 1,
                  .strategy = choice.strategy,
                  .warnings = outcome.warnings}};
  plan.summary.text = text_of(chain, plan);
  return plan;
}

std::int64_t plain_peak(const Chain& chain) {
  const ChainProblem problem(chain);
  return problem.peak(baseline(problem.workload().problem));
}

}  // namespace snug_torch
