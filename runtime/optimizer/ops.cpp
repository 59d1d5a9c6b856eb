module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.optimizer;

import snug.kernels;
import :ops;

namespace snug {
namespace {

using kernels::Part;

constexpr std::size_t first_state = 2;  // after the gradient and the weight

constexpr bool any_dtype(DType /*dtype*/) { return true; }

std::span<float> row_of(const TensorView& matrix, Index row) {
  return {matrix.row(row).floats(), static_cast<std::size_t>(matrix.shape[1])};
}

WeightPiece empty_piece(const WeightUpdate& update, const StepContext& context, Index pass) {
  return {.layout = &update.layout,
          .pass = pass,
          .update = context.update,
          .learning_rate = context.learning_rate,
          .weight_decay = update.weight_decay};
}

/// The pieces in the operands of one call, which may be a streamed part of a tile.
class Pieces {
 public:
  /// Those of this rank's slice if it takes `only_own`, and otherwise all.
  Pieces(const WeightUpdate& update, const Call& call, Index first, Index pass, bool only_own)
      : update_(update),
        call_(call),
        first_(first),
        given_{call.tile ? call.tile->first_row : 0, call.inputs[0].elements()},
        own_(update.rank_info().slice_of(call.tile ? call.tile->whole_rows : given_.count)),
        taken_(only_own ? own_.within(given_) : Slice{0, given_.count}),
        common_(empty_piece(update, call.context, pass)) {
    const double clip =
        update.clip_limit ? *update.clip_limit / (*call.inputs.back().floats() + 1e-6) : 1;
    common_.gradient_scale = static_cast<float>(call.context.gradient_scale * std::min(clip, 1.0));
  }

  Index count() const { return divide_up(taken_.count, piece_length); }
  /// Its number in the whole weight.
  Index number_of(Index index) const {
    return (first_ + given_.first + taken_.first) / piece_length + index;
  }

  WeightPiece at(Index index, float* statistics) const {
    const Index offset = taken_.first + index * piece_length;
    WeightPiece piece = common_;
    piece.elements = {number_of(index) * piece_length,
                      std::min(piece_length, taken_.count - index * piece_length)};
    piece.gradient = call_.in(0) + offset;
    piece.weight = call_.inputs[1].floats() + offset;
    piece.statistics = statistics;
    for (std::size_t number = 0; const WeightLayout::State& state : update_.layout.states) {
      piece.states[number] = call_.inputs[first_state + number].data + bytes_before(state, offset);
      ++number;
    }
    return piece;
  }

 private:
  Bytes bytes_before(const WeightLayout::State& state, Index offset) const {
    if (state.is_whole()) return 0;
    Index start = state.block == 1 ? given_.first : 0;  // no other state is streamed
    if (update_.shards) start = own_.first;
    return (given_.first + offset - start) / state.block * size_of(state.dtype);
  }

  const WeightUpdate& update_;
  const Call& call_;
  Index first_;
  Slice given_;  ///< of the tile, as is the next
  Slice own_;
  Slice taken_;  ///< of those that are given
  WeightPiece common_;
};

/// Of an op whose first operands are a gradient, a weight and its states. It streams those that
/// have a value for each element, but no shard: that is not cut where its weight is.
OpTraits streaming_traits(const WeightUpdate& update, std::string name) {
  std::uint64_t streamed = 0b11;
  for (std::size_t operand = first_state; const auto& state : update.layout.states)
    streamed |= std::uint64_t{state.block == 1} << operand++;
  return {.name = std::move(name),
          .weight_tiles = update.shards ? WeightTiles::None : WeightTiles::Elements,
          .whole_operands = ~streamed};
}

/// A piece adds to the row of sums that its number picks, and a row has one thread. So each sum has
/// one order, however the threads and the tiles cut the work.
struct Measure {
  SharedUpdate update;
  Index first;
  Index pass;

  OpTraits traits() const { return streaming_traits(*update, "measure"); }
  static Kernels kernels() { return {kernel<Measure>({any_dtype})}; }
  void run(const Call& call) const {
    const TensorView& statistics = call.outputs[0];
    if (pass == 0 && first == 0 && (!call.tile || call.tile->first_row == 0))
      std::fill_n(statistics.floats(), statistics.elements(), 0.0F);
    const Pieces pieces(*update, call, first, pass, /*only_own=*/true);
    const Index rows = statistics.shape[0] - 1;
    kernels::split(call.cpu, rows, pieces.count() * piece_length / rows, [&](Part part) {
      for (Index index = 0; index < pieces.count(); ++index) {
        const Index row = pieces.number_of(index) % rows;
        if (row < part.begin || row >= part.end) continue;
        WeightPiece piece = pieces.at(index, statistics.floats());
        piece.sums = row_of(statistics, 1 + row).data();
        update->rule->measure(piece);
      }
    });
  }
};

struct Conclude {
  SharedUpdate update;
  Index pass;

  static OpTraits traits() { return {.name = "conclude"}; }
  static Kernels kernels() { return {kernel<Conclude>({any_dtype}, {any_dtype})}; }
  void run(const Call& call) const {
    // As a part of its own, it has the floating-point mode of every kernel.
    kernels::split(call.cpu, 1, 1, [&](Part) {
      add_sums(call.outputs[0]);
      WeightPiece piece = empty_piece(*update, call.context, pass);
      piece.statistics = call.out(0);
      auto whole = call.outputs.begin();
      for (std::size_t number = 0; number < update->layout.states.size(); ++number)
        if (update->layout.states[number].is_whole()) piece.states[number] = (++whole)->data;
      update->rule->conclude(piece);
    });
  }

 private:
  void add_sums(const TensorView& statistics) const {
    const auto move = [&](Index from, Index to) {
      const std::span<float> sum = row_of(statistics, to);
      std::ranges::transform(sum, row_of(statistics, from), sum.begin(), std::plus{});
      std::ranges::fill(row_of(statistics, from), 0.0F);
    };
    for (Index row = 2; row < statistics.shape[0]; ++row) move(row, 1);
    if (Ranks* ranks = update->ranks) {
      const std::span<float> own = row_of(statistics, 1);
      ranks->reduce_scatter({&own, 1});
      ranks->all_gather({&own, 1});
    }
    move(1, 0);
  }
};

struct Update {
  SharedUpdate update;
  Index first;

  OpTraits traits() const {
    const WeightLayout& layout = update->layout;
    OpTraits traits = streaming_traits(*update, update->rule->plugin().name);
    // Each output is streamed with the input that it replaces.
    std::size_t output =
        statistics_operand() + (layout.passes > 0 ? 1 : 0) + (update->clip_limit ? 1 : 0);
    for (std::size_t input = 1; input < statistics_operand(); ++input) {
      if (input >= first_state && layout.states[input - first_state].is_whole()) continue;
      if (!traits.needs_whole(input)) traits.whole_operands &= ~(std::uint64_t{1} << output);
      ++output;
    }
    return traits;
  }
  static Kernels kernels() { return {kernel<Update>({any_dtype}, {any_dtype})}; }
  void run(const Call& call) const {
    const Index passes = update->layout.passes;
    const Pieces pieces(*update, call, first, passes, /*only_own=*/update->shards);
    float* statistics = passes > 0 ? call.inputs[statistics_operand()].floats() : nullptr;
    kernels::split(call.cpu, pieces.count(), piece_length, [&](Part part) {
      for (Index index = part.begin; index < part.end; ++index)
        update->rule->update(pieces.at(index, statistics));
    });
  }

 private:
  std::size_t statistics_operand() const { return first_state + update->layout.states.size(); }
};

}  // namespace

RankInfo WeightUpdate::rank_info() const { return ranks ? ranks->rank_info() : RankInfo{}; }

Shape WeightUpdate::statistics_shape() const {
  // A pass is bound by memory, so a few threads do. Their sums stay small beside the weight.
  constexpr Index most_rows = 16;
  const Index width = align_up(layout.statistics, tensor_alignment / size_of(DType::F32));
  return {1 + std::clamp<Index>(layout.shape.elements() / (64 * width), 1, most_rows), width};
}

Op measure_op(SharedUpdate update, Index first, Index pass) {
  return Measure{std::move(update), first, pass};
}

Op update_op(SharedUpdate update, Index first) { return Update{std::move(update), first}; }

Op conclude_op(SharedUpdate update, Index pass) { return Conclude{std::move(update), pass}; }

}  // namespace snug
