module;
#include <algorithm>
#include <functional>
#include <optional>
#include <string>
#include <utility>

module snug.budget;

import snug.kernels;
import snug.os;

namespace snug {
namespace {

/// What a run touches after it is planned: code not yet paged in, stacks, and small buffers.
Bytes running_allowance(const Cpu& cpu) { return 2 * mib + 64 * kib * cpu.threads; }

/// What to set aside for a process that holds `resident` before it plans. The rounding is coarse so
/// that a few pages more or less, which every start brings, seldom change the plan. Any coarser,
/// and the predicted peak could be over 8 MiB too high.
Bytes reserve_for(Bytes resident, const Cpu& cpu) {
  constexpr Bytes left_by_planning = 512 * kib;
  return align_up(resident + left_by_planning, 2 * mib) + running_allowance(cpu);
}

/// How much the same process may differ from one start to the next.
constexpr Bytes jitter = mib;

/// The greatest resident size that the limits on address space allow.
std::optional<Bytes> address_space() {
  const std::optional<Bytes> left = address_space_left();
  return left ? std::optional(resident_bytes() + *left) : std::nullopt;
}

Bytes budget_of(const config::Run& run, int ranks_on_host) {
  return run.memory.budget ? *run.memory.budget
                           : resident_bytes() + fair_share(available_bytes()) / ranks_on_host;
}

Bytes settled_resident_bytes() {
  release_free_memory();
  return resident_bytes();
}

}  // namespace

Fit fit_process(const config::Run& run, const Catalog& catalog, const FitRequest& request) {
  const Cpu& cpu = request.main->graph.cpu();
  const auto& offload_dir = run.memory.offload_dir;
  kernels::warm_up(cpu);
  const std::optional<Bytes> limit = address_space();
  const Bytes wanted = budget_of(run, request.ranks_on_host);
  const Bytes budget = std::clamp<Bytes>(limit.value_or(wanted), 0, wanted);
  const Bytes resident =
      request.resident.value_or(settled_resident_bytes() + request.terms.later_resident);
  Bytes outside = reserve_for(resident, cpu);
  PlanRequest search = plan_request(run, request, budget - outside);

  // Where a sibling needs a larger arena, the main plan must keep less in it for good.
  Bytes for_siblings = 0;
  for (bool first = true;; first = false) {
    search.budget = budget - outside - for_siblings;
    Outcome outcome = find_plan(catalog, search);
    if (first) std::ranges::for_each(outcome.warnings, request.notice);
    const Bytes planned = outcome.choice.bytes;
    Fit fit = verified_fit(request, search, std::exchange(outcome.choice, {}), outside);
    PlanReport& report = fit.report;
    fit.resident = resident;
    report.budget = budget;
    report.address_space = limit;

    // Where planning left more behind than usual, the plan must make room for that too.
    const Bytes leftover =
        std::max<Bytes>(settled_resident_bytes() + running_allowance(cpu) - outside, 0);
    report.predicted_peak = std::max(report.predicted_peak + leftover, peak_resident_bytes());
    if (report.predicted_peak <= budget) {
      add_packed_weights(request, fit);
      if (report.arena > available_bytes())
        request.notice("the plan needs " + format_bytes(report.predicted_peak) + ", but only " +
                       format_bytes(available_bytes()) + " is free; lower memory.budget");
      time_the_disk(run, request, search, fit);
      show_layout(request, search, fit);
      return fit;
    }
    if (!outcome.fits || peak_resident_bytes() > budget) {
      const Bytes next_step = reserve_for(resident + jitter, cpu) - reserve_for(resident, cpu);
      const Bytes minimum = report.predicted_peak + next_step + jitter;
      report.disk.advisable = !offload_dir && report.arena > report.runtime();
      show_layout(request, search, fit);
      throw BudgetError(std::move(report), minimum);
    }
    if (leftover > 0)
      outside += align_up(leftover, mib);
    else
      for_siblings = budget - outside - planned + align_up(report.predicted_peak - budget, mib);
  }
}

}  // namespace snug
