module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

module snug.verify:replay;

import snug.schedule;
import :region;

namespace snug {

/// What the arena and the tier hold, as one pass through a plan is replayed.
class Replay {
 public:
  Replay(const Problem& problem, const Plan& plan, Occasion occasion);

  /// The addresses of each step's inputs; none for a step that the pass leaves out.
  std::vector<std::vector<Bytes>> run();

 private:
  [[noreturn]] void refuse(const std::string& fault) const;
  std::string name(std::optional<TensorId> id) const;
  bool offloaded(TensorId id) const { return plan_.offloading.slot_of(id).has_value(); }
  Range range_of(TensorId id, Bytes address) const { return {address, problem_.tensors[id].bytes}; }
  Range checked(Bytes address, Bytes size, std::optional<TensorId> owner) const;

  // addresses.cpp
  std::vector<Bytes> compute(const Plan::Step& step);
  Bytes read(TensorId id) const;
  void check_against_inputs(const Problem::Op& op, std::uint32_t output, const Range& range,
                            const std::vector<Bytes>& inputs) const;
  void write(TensorId id, const Range& range);
  void evict(const Range& range, std::optional<TensorId> writer);

  // transfers.cpp
  Range checked_slot(TensorId id, Bytes slot) const;
  void transfer_before(Index step);
  void start(const Transfer& transfer);
  void require_still(const Range& range, bool writes) const;
  void require_stored() const;

  const Problem& problem_;
  const Plan& plan_;
  Occasion occasion_;
  std::string where_ = "the plan";
  Region arena_{problem_};
  Region tier_{problem_};
  Table<TensorId, bool> latest_{problem_.tensors.size()};  ///< exists, and has no later version
  std::size_t started_ = 0;
  std::vector<Transfer> in_flight_;
};

}  // namespace snug
