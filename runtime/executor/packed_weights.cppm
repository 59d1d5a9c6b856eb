// Products with bf16 instructions pack their weights as they go. What a plan leaves of the budget
// keeps some of them packed, which changes no bit.
module;
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

export module snug.executor:packed_weights;

import snug.graph;
import snug.os;

export namespace snug {

class PackedWeights {
 public:
  /// The ops that keep their weight packed.
  struct Choice {
    std::vector<OpId> ops;
    Bytes bytes = 0;
  };

  /// Frozen weights come first, since they are packed once a run. Trained ones are packed once an
  /// update, which gains only if it `splits` its batch.
  static Choice choose(const Graph& graph, bool splits, Bytes room);

  PackedWeights() = default;
  PackedWeights(const Graph& graph, std::span<const OpId> ops);

  /// Gives the call its op's space, if it has any, which the call must then fill.
  void lend(OpId op, Call& call);
  void forget_trained();
  void forget_all();

 private:
  struct Slot {
    std::byte* space = nullptr;
    bool is_trained = false;
    bool is_filled = false;
  };

  std::optional<Arena> arena_;
  std::vector<Slot> slots_;  ///< one for each op, or none at all
};

}  // namespace snug
