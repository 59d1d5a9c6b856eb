module;
#include <array>
#include <optional>

export module snug.schedule:statistics;

import snug.core;
import :lifetimes;
import :problem;

export namespace snug {

/// What one pass through a schedule does beyond the baseline.
struct Counters {
  Index checkpoints = 0;     ///< activations whose first copy a recomputation reads
  Index recomputations = 0;  ///< runs of an op after its first
  Index cache_hits = 0;      ///< reads of a recomputed copy after the one that it was made for

  bool operator==(const Counters&) const = default;
};

struct Statistics {
  std::array<Bytes, tensor_kind_count> at_peak{};  ///< by kind, at the fullest step
  Bytes peak = 0;                                  ///< their sum
  Bytes activation_peak = 0;                       ///< at whichever step has the most
  Index tensors = 0;                               ///< each once, however many versions it has
  Bytes total = 0;
  std::optional<TensorId> largest;
  Counters counters;
};

/// The schedule must be valid.
Statistics statistics_of(const Problem& problem, const Schedule& schedule,
                         const Lifetimes& lifetimes);

}  // namespace snug
