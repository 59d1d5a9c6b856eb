module;
#include <cstddef>
#include <optional>
#include <vector>

module snug.offload:holdings;

import snug.offload;

namespace snug {

/// Space that a schedule keeps filled: one of its buffers, or a persistent tensor in all its
/// versions. Between any two of its uses it may be in the tier.
struct Holding {
  struct Use {
    Index step;
    TensorId before;  ///< what it holds as the step starts
    TensorId after;
    bool updates;                       ///< the step is an update op
    std::optional<std::size_t> output;  ///< through which the step writes it
  };

  Bytes size = 0;
  TensorKind kind = TensorKind::Activation;
  std::optional<std::size_t> buffer;  ///< none for a persistent tensor
  std::vector<Use> uses;
  bool movable = true;
  bool must_offload = false;  ///< persistent, and it must live in the tier
};

/// The buffers first and by their numbers, then the persistent tensors in their order.
std::vector<Holding> holdings_of(const Problem& problem, const Schedule& schedule,
                                 const Lifetimes& lifetimes, const OffloadRequest& request);

/// Which parts of a holding's life it spends in the arena.
struct Residency {
  std::vector<bool> until_next;  ///< by use
  bool always = false;           ///< a persistent tensor that has a home
};

/// Keeps in the arena what saves the most transfer time for its space, up to `limit` bytes at any
/// step. `time_weight`, from 0 to 1, is how much it minds how long a thing takes that space.
std::vector<Residency> choose_residency(const std::vector<Holding>& holdings,
                                        const Lifetimes& lifetimes, const OffloadRequest& request,
                                        Bytes limit, double time_weight);

/// A buffer for each stay in the arena, and the transfers between them. None overlaps an op yet.
Lifetimes with_transfers(const Problem& problem, const std::vector<Holding>& holdings,
                         const std::vector<Residency>& residency, Lifetimes lifetimes);

/// Starts loads earlier and awaits stores later, as far as `room` for the buffers allows and with
/// about `window` bytes under way. It leaves the transfers in the order in which they start.
void overlap(Lifetimes& lifetimes, Bytes room, Bytes window);

Traffic traffic_of(const Problem& problem, const Schedule& schedule, const Offloading& offloading,
                   const OffloadRequest& request);

}  // namespace snug
