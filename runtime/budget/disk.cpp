// What the disk itself adds to a plan that uses it: a check of its room, and its speed.
module;
#include <algorithm>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

module snug.budget;

import snug.os;

namespace snug {

Problem aligned_for(const Plan& plan, Problem problem) {
  return aligned_to(std::move(problem),
                    plan.offloading.bytes > 0 ? disk_alignment : tensor_alignment);
}

void time_the_disk(const config::Run& run, const FitRequest& fit_request, const PlanRequest& search,
                   Fit& fit) {
  PlanReport& report = fit.report;
  if (!report.disk.is_used()) return;
  check_tier_folder(*run.memory.offload_dir, report.disk.bytes);
  report.disk.bytes_per_second = search.tier->link.bytes_per_second;
  // The trial's buffer borrows from the arena, which a host may own, and its file needs room.
  constexpr Bytes room = 64 * mib;
  if (run.memory.offload_speed || fit_request.terms.share || search.tier->free_bytes < room ||
      largest_file().value_or(room) < room)
    return;
  const Bytes buffer =
      std::clamp(report.arena / 2 / disk_alignment * disk_alignment, disk_alignment, 2 * mib);
  report.disk.bytes_per_second = measure_disk(*run.memory.offload_dir, buffer);
  report.disk.is_measured = true;

  const Plan& plan = fit.programs[0].plan.plan();
  Schedule schedule;
  for (const Plan::Step& step : plan.steps) schedule.push_back(step.op);
  const Problem problem = aligned_for(plan, search.workload(report.micro_batch).problem);
  OffloadRequest request = offload_request(search, report.micro_batch, 0);
  request.link.bytes_per_second = report.disk.bytes_per_second;
  report.estimated_seconds = batch_cost(problem, schedule, report.batch, report.micro_batch) +
                             traffic_of(problem, schedule, plan.offloading, request).seconds;
}

}  // namespace snug
