module;
#include <algorithm>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.trainer;

import snug.config;
import snug.graph;
import snug.planner;
import snug.report;

namespace snug {
namespace {

// Bounds on what a trainer takes outside its plan. tests/embed holds them against the kernel's
// count.
constexpr Bytes code_and_planning = 7 * mib;
constexpr Bytes per_thread = 256 * kib;
constexpr Bytes per_op = 3 * kib;
constexpr Bytes code_generator = 12 * mib;  ///< oneDNN's own code, once it has any to generate

Bytes added_bytes(const FitRequest& request) {
  std::vector<std::span<const Program>> all = request.forward_programs;
  all.push_back(request.main);
  Bytes ops = 0;
  Bytes generated = 0;
  for (const std::span<const Program> programs : all)
    for (const Program& program : programs)
      for (const OpId id : program.graph.nodes().ids()) {
        ops += per_op;
        generated += program.graph.demand(id, 1).code;
      }
  return code_and_planning + per_thread * request.main[0].graph.cpu().threads + ops +
         (generated > 0 ? code_generator + generated : 0);
}

}  // namespace

Fit fit_share(const config::Run& run, const Catalog& catalog, const FitRequest& request,
              const Share& share, const Listener& listener) {
  const Bytes outside = added_bytes(request);
  PlanRequest search = plan_request(run, request, share.budget - outside, listener);
  search.budget = share.budget - outside;

  for (bool first = true;; first = false) {
    const Outcome outcome = find_plan(catalog, search);
    if (first) std::ranges::for_each(outcome.warnings, listener.notice);
    Fit fit = verified_fit(request, search, outcome.choice, outside);
    PlanReport& report = fit.report;
    report.budget = share.budget;

    const Bytes over_budget = report.predicted_peak - share.budget;
    const Bytes over_arena = report.arena - share.arena.value_or(report.arena);
    if (over_budget <= 0 && over_arena <= 0) return fit;
    if (!outcome.fits && over_budget > 0) throw BudgetError(report, report.predicted_peak);
    if (!outcome.fits)
      throw InputError(std::format("the arena has {} usable bytes, but the smallest plan needs {}",
                                   *share.arena, report.arena));
    search.budget = outcome.choice.bytes - std::max(over_budget, over_arena);
  }
}

}  // namespace snug
