module;
#include <algorithm>
#include <cstddef>
#include <vector>

module snug.offload;

import :holdings;

namespace snug {
namespace {

/// The part of its time that a transfer costs even if no op waits for it: it takes a little of a
/// core and of the memory bus, and it wears the disk.
constexpr double interference = 0.1;

/// Follows the ops' clock and the link's through one pass.
Traffic simulate(const Problem& problem, const Schedule& schedule, const Offloading& offloading,
                 const Link& link, Occasion occasion) {
  Traffic traffic;
  std::vector<double> ready(schedule.size() + 1);
  auto transfer = offloading.transfers.begin();
  double now = 0;
  double link_free = 0;
  for (Index step = 0; step < std::ssize(ready); ++step) {
    for (; transfer != offloading.transfers.end() && transfer->start == step; ++transfer) {
      if (!transfer->runs_in(occasion)) continue;
      const Bytes bytes = problem.tensors[transfer->tensor].bytes;
      (transfer->kind == Transfer::Kind::Load ? traffic.read : traffic.written) += bytes;
      traffic.seconds += interference * link.seconds_for(bytes);
      ready[transfer->wait] = link_free = std::max(link_free, now) + link.seconds_for(bytes);
    }
    traffic.seconds += std::max(ready[step] - now, 0.0);
    now = std::max(now, ready[step]);
    if (step == std::ssize(schedule)) break;
    const Problem::Op& op = problem.ops[schedule[step]];
    if (occasion.updates || op.phase != Phase::Update) now += op.cost;
  }
  return traffic;
}

}  // namespace

Traffic traffic_of(const Problem& problem, const Schedule& schedule, const Offloading& offloading,
                   const OffloadRequest& request) {
  Traffic total;
  const auto add = [&](Occasion occasion, Index times) {
    if (times <= 0) return;
    const Traffic one = simulate(problem, schedule, offloading, request.link, occasion);
    total = {total.read + times * one.read, total.written + times * one.written,
             total.seconds + static_cast<double>(times) * one.seconds};
  };
  add({false, false, true}, std::min<Index>(request.passes - 1, 1));
  add({true, false, true}, request.passes - 2);
  add({request.passes > 1, true, request.carries}, 1);
  return total;
}

}  // namespace snug
