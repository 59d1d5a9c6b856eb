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
  Index transfers = std::ssize(offloading.transfers);
  for (const TiledStep& tiled : offloading.tiled_steps) transfers += 1 + std::ssize(tiled.streams);
  return request.bytes_per_transfer * transfers;
}

/// One way to fill the capacity, for any tiling.
struct Method {
  bool is_layer_major = false;
  /// One part in so many is left free for transfers under way. Space hides transfers if it is left
  /// free for them, and saves them if it is filled.
  Index parts = 8;
  double time_weight = 1;
};

class Search {
 public:
  Search(const Problem& problem, const Schedule& schedule, const OffloadRequest& request)
      : problem_(problem), schedule_(schedule), request_(request) {}

  Offload run(bool is_thorough) {
    use({request_.least_tile_bytes, true});
    best_ = attempt({}, 0);
    if (best_.bytes > request_.capacity) return std::move(best_);
    try_tilings();
    if (is_thorough) try_methods();
    return std::move(best_);
  }

 private:
  /// Large tiles are quicker, and small ones leave more room.
  void try_tilings() {
    const Bytes capacity = request_.capacity;
    Index streams_before = -1;
    for (const bool cuts_activations : {false, true})
      for (const Bytes parts : {4, 12, 32}) {
        use({std::max(capacity / parts, request_.least_tile_bytes), cuts_activations});
        if (streams_ == 0 && streams_before == 0) continue;
        streams_before = streams_;
        if (!reserve_transfers()) continue;
        keep_if_better({});
        if (request_.may_be_layer_major && request_.passes > 1) keep_if_better({true});
        if (cuts_activations) return;
      }
  }

  void try_methods() {
    use(best_tiling_);
    reserve_transfers();
    const bool is_layer_major = best_.lifetimes.offloading.is_layer_major();
    for (const Index parts : {2, 3, 5, 8, 16, 64})
      for (const double time_weight : {0.25, 1.0})
        keep_if_better({is_layer_major, parts, time_weight});
  }

  void use(Tiling tiling) {
    holdings_.emplace(problem_, schedule_, plain_, request_, tiling);
    streams_ = 0;
    for (const Holding& holding : holdings_->all)
      for (const Holding::Use& use : holding.uses) streams_ += use.streamed_bytes > 0 ? 1 : 0;
  }

  /// Takes the most that this tiling's transfers need from the capacity. False if it cannot fit.
  bool reserve_transfers() {
    const Offload smallest = attempt({}, 0);
    room_ = request_.capacity - outside_arena(smallest.lifetimes.offloading, request_);
    return smallest.bytes <= request_.capacity;
  }

  void keep_if_better(Method method) {
    Offload other = attempt(method, room_);
    if (other.bytes > request_.capacity ||
        other.traffic.cost(request_.link) >= best_.traffic.cost(request_.link))
      return;
    best_ = std::move(other);
    best_tiling_ = holdings_->tiling;
  }

  Offload attempt(Method method, Bytes room) const {
    const Bytes window = room / method.parts;
    const Boundaries boundaries = method.is_layer_major
                                      ? choose_segments(*holdings_, request_, room - window)
                                      : Boundaries{{0, holdings_->steps()}};
    const auto residency =
        choose_residency(*holdings_, boundaries, request_, room - window, method.time_weight);
    Offload result{with_transfers(*holdings_, boundaries, residency, request_.passes)};
    const Offloading& offloading = result.lifetimes.offloading;
    for (const TensorId id : persistent_order(problem_))
      if (!offloading.slot_of(id)) result.bytes += problem_.tensors[id].bytes;
    overlap(result.lifetimes, boundaries, room - result.bytes, window);
    result.bytes += std::ranges::max(live_bytes(result.lifetimes.buffers, schedule_.size())) +
                    outside_arena(offloading, request_);
    result.traffic = traffic_of(problem_, schedule_, offloading, request_);
    return result;
  }

  const Problem& problem_;
  const Schedule& schedule_;
  const OffloadRequest& request_;
  Lifetimes plain_ = lifetimes_of(problem_, schedule_, request_.sharing);
  std::optional<Holdings> holdings_;
  Index streams_ = 0;  ///< the uses that those may stream
  Bytes room_ = 0;
  Offload best_;
  Tiling best_tiling_{request_.least_tile_bytes, true};
};

}  // namespace

Offload offload(const Problem& problem, const Schedule& schedule, const OffloadRequest& request) {
  return Search(problem, schedule, request).run(/*is_thorough=*/false);
}

PlacedOffload place_offloaded(const Problem& problem, const Schedule& schedule,
                              OffloadRequest request) {
  const Bytes capacity = request.capacity;
  for (Bytes least_cut = capacity / 256 + 1;; least_cut *= 2) {
    Offload found = Search(problem, schedule, request).run(/*is_thorough=*/true);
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
