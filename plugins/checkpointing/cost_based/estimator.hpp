// Where a schedule holds tensors that it is not using, and what dropping each would cost and save.
#pragma once

#include <snug/recompute.hpp>

#include <cstdint>
#include <optional>
#include <vector>

#include "trace.hpp"

namespace snug::cost_based {

/// A rebuildable tensor lies idle between two steps that use it.
struct Gap {
  std::uint32_t tensor;
  std::uint32_t from;
  std::uint32_t to;
};

struct Estimate {
  Drop drop;
  std::vector<std::uint32_t> sources;  ///< the tensors that it counts on to be there
};

class Estimator {
 public:
  Estimator(const sdk::Graph& graph, const Trace& trace);

  const std::vector<Gap>& gaps() const { return gaps_; }

  /// The cheapest way per byte to be without the tensor at `step`, which lies in the gap.
  std::optional<Estimate> estimate(const Gap& gap, std::uint32_t step);

 private:
  struct Copy {
    std::uint32_t written = 0;
    std::uint32_t last_used = 0;
    std::uint32_t earlier = SNUG_NO_INDEX;  ///< the copy of this tensor before
  };

  /// An ancestor that is spent by `step` is held on to if it has under `hold_below` bytes, and
  /// rebuilt otherwise.
  std::optional<Estimate> estimate(const Gap& gap, std::uint32_t step, std::uint64_t hold_below);
  std::uint32_t copy_before(std::uint32_t tensor, std::uint32_t step) const;
  bool first_visit(std::uint32_t tensor);

  const sdk::Graph& graph_;
  const Trace& trace_;
  std::vector<Copy> copies_;
  std::vector<std::uint32_t> last_copy_;  ///< by tensor
  std::vector<Gap> gaps_;

  std::uint32_t walk_ = 0;
  std::vector<std::uint32_t> visited_;  ///< by tensor, the last walk that met it
  sdk::Order rebuilt_;                  ///< the ops of this walk
  bool met_smaller_ = false;            ///< whether holding an ancestor might pay
};

}  // namespace snug::cost_based
