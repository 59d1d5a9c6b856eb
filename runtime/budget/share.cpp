module;
#include <algorithm>
#include <format>
#include <vector>

module snug.budget;

import snug.autodiff;

namespace snug {
namespace {

// Bounds on what a trainer takes outside its plan. tests/embed holds them against the kernel's
// count.
constexpr Bytes code_and_planning = 7 * mib;
constexpr Bytes per_thread = 256 * kib;
constexpr Bytes graph_per_op = 1536;
constexpr Bytes planning_per_op = 2560;     ///< of the one graph that is searched
constexpr Bytes code_generator = 12 * mib;  ///< oneDNN's own code, once it has any to generate

Bytes added_bytes(const FitRequest& request) {
  std::vector<FitRequest::Forward> all = request.forward;
  all.push_back({request.main});
  Bytes ops = planning_per_op * static_cast<Index>(request.main->graph.nodes().size());
  Bytes generated = 0;
  for (const auto& [program, most_samples] : all)
    for (const OpId id : program->graph.nodes().ids()) {
      ops += graph_per_op;
      generated += program->graph.demand(id, 1).code;
    }
  return code_and_planning + per_thread * request.main->graph.cpu().threads + ops +
         (generated > 0 ? code_generator + generated : 0);
}

}  // namespace

Fit fit_share(const config::Run& run, const Catalog& catalog, const FitRequest& request) {
  const Share& share = *request.terms.share;
  const auto& offload_dir = run.memory.offload_dir;
  const Bytes outside = added_bytes(request);
  PlanRequest search = plan_request(run, request, share.budget - outside);
  search.budget = share.budget - outside;

  for (bool first = true;; first = false) {
    const Outcome outcome = find_plan(catalog, search);
    if (first) std::ranges::for_each(outcome.warnings, request.notice);
    Fit fit = verified_fit(request, search, outcome.choice, outside);
    PlanReport& report = fit.report;
    report.budget = share.budget;

    const Bytes over_budget = report.predicted_peak - share.budget;
    const Bytes over_arena = share.arena.empty() ? 0 : report.arena - std::ssize(share.arena);
    if (over_budget <= 0 && over_arena <= 0) {
      time_the_disk(run, request, search, fit);
      add_packed_weights(request, fit);
      fit.kept_bytes = persistent_bytes(lower(request.main->graph, 1, request.keeps_gradients));
      return fit;
    }
    report.disk.advisable =
        !offload_dir && !request.keeps_gradients && report.arena > report.runtime();
    if (!outcome.fits && over_budget > 0) throw BudgetError(report, report.predicted_peak);
    if (!outcome.fits)
      throw InputError(std::format("the arena has {} usable bytes, but the smallest plan needs {}",
                                   share.arena.size(), report.arena));
    search.budget = outcome.choice.bytes - std::max(over_budget, over_arena);
  }
}

}  // namespace snug
