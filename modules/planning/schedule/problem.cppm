module;
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

export module snug.schedule:problem;

import snug.core;
import :transfers;

export namespace snug {

/// One program to be scheduled. Its ops are listed in a valid order, the baseline.
struct Problem {
  /// A tensor that no op writes is there when the program starts, and cannot be rebuilt.
  struct Tensor {
    std::string name;
    Bytes bytes = 0;  ///< a multiple of the problem's alignment
    TensorKind kind = TensorKind::Activation;
    bool persistent = false;  ///< keeps one address, and its value, from one program to the next
    bool result = false;      ///< read after the last op
    /// The earlier version that this one is written over; the op that writes it reads that one.
    std::optional<TensorId> replaces;
    bool has_source = false;  ///< it never changes, and can be loaded from a file of its own
  };

  /// Says that an op can take an operand in tiles, each of a whole number of units.
  struct Cut {
    TensorId tensor;
    TileAxis axis;
    Bytes unit_bytes;
  };

  struct Op {
    std::string name;
    std::vector<TensorId> inputs;
    std::vector<TensorId> outputs;
    std::vector<InPlace> in_place;
    Bytes scratch = 0;
    double cost = 0;  ///< predicted seconds, for a model
    double flops = 0;
    Phase phase = Phase::Forward;
    std::uint32_t layer = 0;  ///< meaningless in an update, or where there are no layers
    bool once = false;        ///< has a side effect, so it must not run again
    std::vector<Cut> cuts;
    Bytes tile_scratch = 0;    ///< that it adds if it takes its weights in tiles
    ByAxis<double> tile_cost;  ///< that each further tile adds

    /// Null for an operand that it needs whole.
    const Cut* cut_of(TensorId id) const;
  };

  struct Layer {
    std::string name;
    std::string type;
    Index parameters = 0;
  };

  Table<TensorId, Tensor> tensors;
  Table<OpId, Op> ops;
  std::vector<Layer> layers;  ///< empty for a graph that is no chain
  Bytes alignment = 1;
};

/// The ops to run, in order. An op may appear again, and reads the latest copy of each input.
using Schedule = std::vector<OpId>;

/// A schedule with addresses, as offsets into one arena.
struct Plan {
  struct Step {
    OpId op;
    std::vector<Bytes> outputs;
    Bytes scratch = 0;
  };

  std::vector<Step> steps;
  /// For tensors that are persistent and not offloaded, or that no op writes.
  Table<TensorId, std::optional<Bytes>> homes;
  Bytes floor = 0;  ///< above this, the arena holds nothing between programs
  Bytes arena_bytes = 0;
  Offloading offloading;
};

/// Every op once, as listed.
Schedule baseline(const Problem& problem);

double cost_of(const Problem& problem, const Schedule& schedule);

/// The op that writes each tensor, if any does.
Table<TensorId, std::optional<OpId>> producers(const Problem& problem);

/// The bytes of all persistent tensors, each counted once for all its versions.
Bytes persistent_bytes(const Problem& problem);

/// The first version of each persistent tensor, in the order in which they are laid out. Gradients
/// come last: not every program keeps them, and all must agree on where the rest live.
std::vector<TensorId> persistent_order(const Problem& problem);

/// The same problem at a coarser alignment, to which its sizes are rounded up.
Problem aligned_to(Problem problem, Bytes alignment);

}  // namespace snug
