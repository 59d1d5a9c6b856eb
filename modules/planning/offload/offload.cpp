module;
#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

module snug.offload;

import snug.pack;
import :holdings;

namespace snug {
namespace {

Bytes outside_arena(const Offloading& offloading, const OffloadRequest& request) {
  return request.bytes_per_transfer * std::ssize(offloading.transfers);
}

class Search {
 public:
  Search(const Problem& problem, const Schedule& schedule, const OffloadRequest& request)
      : problem_(problem), schedule_(schedule), request_(request) {}

  /// `window` is the part of the capacity that is set aside for transfers under way.
  Offload attempt(Bytes capacity, Bytes window, double time_weight) const {
    const auto residency =
        choose_residency(holdings_, plain_, request_, capacity - window, time_weight);
    Offload result{with_transfers(problem_, holdings_, residency, plain_)};
    const Offloading& offloading = result.lifetimes.offloading;
    for (const TensorId id : persistent_order(problem_))
      if (!offloading.slot_of(id)) result.bytes += problem_.tensors[id].bytes;
    overlap(result.lifetimes, capacity - result.bytes, window);
    result.bytes += peak_of(result.lifetimes.buffers) + outside_arena(offloading, request_);
    result.traffic = traffic_of(problem_, schedule_, offloading, request_);
    return result;
  }

 private:
  const Problem& problem_;
  const Schedule& schedule_;
  const OffloadRequest& request_;
  Lifetimes plain_ = lifetimes_of(problem_, schedule_, request_.sharing);
  std::vector<Holding> holdings_ = holdings_of(problem_, schedule_, plain_, request_);
};

}  // namespace

Offload offload(const Problem& problem, const Schedule& schedule, const OffloadRequest& request) {
  const Search search(problem, schedule, request);
  Offload best = search.attempt(0, 0, 1);
  if (best.bytes > request.capacity) return best;
  const Bytes capacity = request.capacity - outside_arena(best.lifetimes.offloading, request);
  // Space hides transfers if it is left free for them, and saves them if it is filled.
  for (const Bytes parts : {2, 3, 5, 8, 16, 64})
    for (const double time_weight : {0.25, 1.0}) {
      Offload other = search.attempt(capacity, capacity / parts, time_weight);
      if (other.traffic.seconds < best.traffic.seconds) best = std::move(other);
    }
  return best;
}

PlacedOffload place_offloaded(const Problem& problem, const Schedule& schedule,
                              OffloadRequest request) {
  const Bytes capacity = request.capacity;
  for (Bytes least_cut = capacity / 256 + 1;; least_cut *= 2) {
    Offload found = offload(problem, schedule, request);
    const bool is_smallest = found.bytes > request.capacity;
    const Bytes outside = outside_arena(found.lifetimes.offloading, request);
    const PackOptions options =
        is_smallest ? PackOptions{} : PackOptions{capacity - outside, packing_effort};
    Plan plan = place(problem, schedule, found.lifetimes, options);
    found.bytes = plan.arena_bytes + outside;
    if (found.bytes <= capacity || is_smallest) return {std::move(found), std::move(plan)};
    request.capacity -= std::max((found.bytes - capacity) / 2, least_cut);
  }
}

}  // namespace snug
