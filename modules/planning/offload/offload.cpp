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

/// Keeps the fastest of the methods that it is given, among those that fit.
class Search {
 public:
  Search(const Problem& problem, const Schedule& schedule, const OffloadRequest& request)
      : problem_(problem), schedule_(schedule), request_(request) {}

  bool has_fit() const { return best_.has_value(); }

  void try_method(const OffloadMethod& method) {
    use(method.tiling);
    Offload other = attempt(method, request_.capacity - request_.bytes_per_transfer * transfers_);
    if (other.bytes <= request_.capacity &&
        (!best_ || other.traffic.seconds < best_->traffic.seconds))
      best_ = std::move(other);
  }

  /// Large tiles are quicker, and small ones leave more room.
  void try_tilings() {
    if (request_.capacity <= 0) return;
    bool has_tried_no_streams = false;
    for (const bool cuts_activations : {false, true})
      for (const Bytes parts : {4, 12, 32}) {
        const Tiling tiling{std::max(request_.capacity / parts, request_.least_tile_bytes),
                            cuts_activations};
        use(tiling);
        if (streams_ == 0 && std::exchange(has_tried_no_streams, true)) continue;
        try_method({tiling});
        if (request_.may_be_layer_major && request_.passes > 1) try_method({tiling, true});
      }
  }

  void try_variants_of_best() {
    if (!best_) return;
    const OffloadMethod best = best_->method;
    for (const Index parts : {2, 3, 5, 8, 16, 64})
      for (const double time_weight : {0.25, 1.0})
        try_method({best.tiling, best.is_layer_major, parts, time_weight});
  }

  /// The best, or else the smallest.
  Offload take() {
    if (best_) return std::move(*best_);
    const Tiling tiling{request_.least_tile_bytes};
    use(tiling);
    return attempt({tiling}, 0);
  }

 private:
  void use(Tiling tiling) {
    if (holdings_ && holdings_->tiling == tiling) return;
    holdings_.emplace(problem_, schedule_, plain_, request_, tiling);
    streams_ = transfers_ = 0;
    for (const Holding& holding : holdings_->all)
      for (const Holding::Use& use : holding.uses) {
        streams_ += use.streamed_bytes > 0 ? 1 : 0;
        if (holding.movable) transfers_ += use.output || use.streamed_bytes > 0 ? 2 : 1;
      }
  }

  Offload attempt(const OffloadMethod& method, Bytes room) const {
    const Bytes window = room / method.parts;
    const Boundaries boundaries = method.is_layer_major
                                      ? choose_segments(*holdings_, request_, room - window)
                                      : Boundaries{{0, holdings_->steps()}};
    const auto residency =
        choose_residency(*holdings_, boundaries, request_, room - window, method.time_weight);
    Offload result{.lifetimes = with_transfers(*holdings_, boundaries, residency, request_),
                   .method = method};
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
  Index streams_ = 0;    ///< how many uses of the holdings may be streamed
  Index transfers_ = 0;  ///< a bound on the transfers and streams of any plan for them
  std::optional<Offload> best_;
};

Offload search_thoroughly(const Problem& problem, const Schedule& schedule,
                          const OffloadRequest& request) {
  Search search(problem, schedule, request);
  search.try_tilings();
  search.try_variants_of_best();
  return search.take();
}

}  // namespace

Offload offload(const Problem& problem, const Schedule& schedule, const OffloadRequest& request,
                const std::optional<OffloadMethod>& hint) {
  Search search(problem, schedule, request);
  if (hint) search.try_method(*hint);
  if (!search.has_fit()) search.try_tilings();
  return search.take();
}

PlacedOffload place_offloaded(const Problem& problem, const Schedule& schedule,
                              OffloadRequest request) {
  const Bytes capacity = request.capacity;
  for (Bytes least_cut = capacity / 256 + 1;; least_cut *= 2) {
    Offload found = search_thoroughly(problem, schedule, request);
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
