module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.verify:replay;

import snug.schedule;
import :region;

namespace snug {

/// What the arena and the tier hold, as one sweep through a plan is replayed.
class Replay {
 public:
  /// The addresses of each step's inputs. Every run of a step must find them in the same place.
  using Inputs = std::vector<std::vector<Bytes>>;

  Replay(const Problem& problem, const Plan& plan, Inputs& inputs);

  /// For a sweep of `count` micro-batches. Call it once.
  void run(Occasion sweep, Index count);

 private:
  /// What is being replayed, for a message.
  enum class Place : std::uint8_t { Plan, Step, Transfer, End };

  [[noreturn]] void refuse(const std::string& fault) const;
  std::string name(std::optional<TensorId> id) const;
  bool offloaded(TensorId id) const { return plan_.offloading.slot_of(id).has_value(); }
  Range range_of(TensorId id, Bytes address) const { return {address, problem_.tensors[id].bytes}; }
  Range checked(Bytes address, Bytes size, std::optional<TensorId> owner) const;

  // sweep.cpp
  void check_segments() const;
  void place_inputs();
  void run_segment(const Segment& segment);
  void end_micro_batch();
  /// In layer-major order, whether each micro-batch has a tensor of its own by that id.
  bool is_own(TensorId id) const;
  Region& tier_of(TensorId id) { return is_own(id) ? own_tiers_[micro_batch_] : tier_; }

  // addresses.cpp
  void compute(Index index);
  Bytes read(TensorId id);
  void check_against_inputs(const Problem::Op& op, std::uint32_t output, const Range& range,
                            std::span<const Range> inputs) const;
  void write(TensorId id, const Range& range);
  /// Notes that all earlier copies of a tensor are stale.
  void renew(TensorId id);
  void evict(const Range& range, std::optional<TensorId> writer);

  // transfers.cpp
  Range checked_slot(TensorId id, Bytes slot) const;
  void transfer_before(Index step, const Segment& segment);
  void start(const Transfer& transfer);
  void require_movable(TensorId id) const;
  void require_in_slot(TensorId id, Bytes slot);
  void store(TensorId id, const Range& slot);
  void require_still(const Range& range, bool writes) const;
  void require_stored() const;

  // streams.cpp
  /// Returns how much scratch the step takes with its windows.
  Bytes check_streams(const Problem::Op& op, const TiledStep& tiled);
  Bytes window_bytes(const Problem::Op& op, const TiledStep& tiled, const Stream& stream) const;
  void check_overwrite(const Problem::Op& op, const Stream& stream) const;
  void store_streams(const TiledStep& tiled);

  const Problem& problem_;
  const Plan& plan_;
  Inputs& inputs_;
  Table<TensorId, std::optional<OpId>> producer_ = producers(problem_);
  Occasion occasion_;
  Index micro_batch_ = 0;
  Place place_ = Place::Plan;
  Index step_ = 0;
  Region arena_{problem_};
  Region tier_{problem_};
  std::vector<Region> own_tiers_;  ///< of each micro-batch, in layer-major order
  Table<TensorId, bool> latest_{problem_.tensors.size()};  ///< exists, and has no later version
  std::vector<TensorId> written_;                          ///< by this micro-batch, in this segment
  std::size_t started_ = 0;
  std::vector<Transfer> in_flight_;
};

}  // namespace snug
