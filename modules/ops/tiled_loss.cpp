// The cross-entropy of the logits x table^T, a tile of the table at a time. The softmax is summed
// as it goes, and rescaled whenever its maximum rises (Milakov and Gimelshein, 2018).
//
// The forward pass sums the gradient of x along with the softmax. So the backward pass needs a tile
// only for that tile's own gradient, which can wait until the embedding's is due. That makes two
// products for a frozen table, and three for a trained one whose logits are kept. Without the room
// to keep them, a fourth computes them again.
module;
#include <algorithm>
#include <any>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;
import :token_table;

namespace snug::ops {
namespace {

/// One row's softmax over the tiles so far.
struct Softmax {
  float most = std::numeric_limits<float>::lowest();
  float sum = 0;     ///< of exp(logit - most)
  float chosen = 0;  ///< the target's logit
};

float rounded_to_bf16(float value) {
  std::uint16_t bits = 0;
  traits_of(DType::BF16).encode({&value, 1}, reinterpret_cast<std::byte*>(&bits), 0);
  return from_bf16(bits);
}

/// Every op on a tile has x, the targets and the tile as its first inputs.
void compute_logits(const Call& call, const Matrix& logits, kernels::Scratch scratch) {
  kernels::matmul(call.cpu, Matrix::of(call.inputs[0]), Matrix::of(call.inputs[2]).transposed(),
                  logits, {.packed = {call.packed_weight, call.is_packed}}, scratch);
}

/// Laid out like a tile's logits.
Matrix scores_in(kernels::Scratch& scratch, const Call& call, TableTile tile) {
  const Index rows = rows_of(call.inputs[0]);
  return Matrix::of(scratch.floats(rows * tile.rows), rows, tile.rows, tile.rows);
}

/// Turns rows of logits z into cap tanh(z / cap), if there is a cap, and later takes their
/// gradients back through that.
class SoftCap {
 public:
  /// `scores` takes the capped logits, and then what is computed from them.
  SoftCap(const Cpu& cpu, std::optional<float> cap, const Matrix& scores, kernels::Scratch& scratch)
      : simd_(routines(cpu)),
        cap_(cap),
        scores_(scores),
        tanhs_(Matrix::of(scratch.floats(cap ? scores.rows * scores.columns : 0), scores.rows,
                          scores.columns, scores.columns)) {}

  const float* apply(const Matrix& logits, Index row) const {
    if (!cap_) return logits.row(row);
    float* tanhs = tanhs_.row(row);
    simd_.float_summation.start(logits.row(row), 1 / *cap_, tanhs, tanhs_.columns);
    simd_.tanh.forward(tanhs, nullptr, tanhs, tanhs_.columns);
    simd_.float_summation.start(tanhs, *cap_, scores_.row(row), tanhs_.columns);
    return scores_.row(row);
  }
  /// Multiplies a row of the scores by the logits' slopes.
  void chain(Index row) const {
    if (cap_)
      simd_.tanh.backward(scores_.row(row), tanhs_.row(row), scores_.row(row), tanhs_.columns);
  }
  float slope(Index row, Index column) const {
    const float tanh = cap_ ? tanhs_.row(row)[column] : 0;
    return 1 - tanh * tanh;
  }

 private:
  const simd::Table& simd_;
  std::optional<float> cap_;
  Matrix scores_;
  Matrix tanhs_;
};

/// A loss is finite if its parts are, since the sum is at least 1.
void require_finite_losses(const TensorView& targets, const TensorView& softmax) {
  for (Index row = 0; row < targets.elements(); ++row) {
    const auto [most, sum, chosen] = softmax.as<Softmax>()[row];
    if (targets.as<std::int32_t>()[row] != ignored_target) require_finite(sum + (most - chosen));
  }
}

Matrix scores_for(const Operands& of, TableTile tile) {
  return Matrix::of(nullptr, rows_of(of.inputs[0]), tile.rows, tile.rows);
}

Demand logits_demand(const Operands& of) {
  return product_demand(of.cpu, Matrix::of(of.inputs[0]), Matrix::of(of.inputs[2]).transposed(),
                        DType::F32);
}

/// Of the work on a tile's scores, with a product before it and one after.
Demand tile_demand(const Matrix& scores, bool capped, const Demand& before, const Demand& after) {
  const Index count = checked_multiply(scores.rows, scores.columns);
  return {.flops = before.flops + after.flops + static_cast<double>(count) * (capped ? 90 : 30),
          .scratch = (capped ? 2 : 1) * kernels::Scratch::bytes_for(count) +
                     std::max(before.scratch, after.scratch),
          .thread_scratch = std::max(before.thread_scratch, after.thread_scratch),
          .product_flops = before.flops + after.flops,
          .packed_weight = before.packed_weight + after.packed_weight};
}

/// Its further inputs are the whole softmax, the tile's logits if they were kept, and those of the
/// embedding's term if it is tied.
struct TileGradient {
  TableTile tile;
  std::optional<float> soft_cap;
  bool has_logits;
  std::optional<TokenTerm> tied;

  static OpTraits traits() {
    return {.name = "tile_gradient", .can_add = true, .rounds_inputs = true};
  }
  Demand demand(const Operands& of) const {
    const Matrix scores = scores_for(of, tile);
    return tile_demand(scores, soft_cap.has_value(), has_logits ? Demand{} : logits_demand(of),
                       row_products_demand(of.cpu, scores, Matrix::of(of.inputs[0])));
  }
  void run(const Call& call) const {
    require_finite_losses(call.inputs[1], call.inputs[3]);
    const simd::Table& simd = routines(call.cpu);
    kernels::Scratch scratch = scratch_of(call);
    const Matrix dlogits = scores_in(scratch, call, tile);
    const SoftCap cap(call.cpu, soft_cap, dlogits, scratch);
    const Matrix logits = has_logits ? Matrix::of(call.inputs[4]) : dlogits;
    if (!has_logits) compute_logits(call, logits, scratch);
    split(call.cpu, dlogits.rows, tile.rows, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        float* values = dlogits.row(row);
        const Index target = call.inputs[1].as<std::int32_t>()[row];
        if (target == ignored_target) {
          std::fill_n(values, tile.rows, 0.0F);
          continue;
        }
        const Softmax& whole = call.inputs[3].as<Softmax>()[row];
        simd.exponentiate(cap.apply(logits, row), whole.most, values, tile.rows);
        simd.float_summation.start(values, 1 / whole.sum, values, tile.rows);
        if (tile.holds(target)) values[target - tile.first] -= 1;
        cap.chain(row);
      }
    });
    add_head_terms(call, dlogits, call.inputs[0], tied, call.inputs.subspan(has_logits ? 5 : 4),
                   scratch);
  }
  static Kernels kernels() { return {kernel<TileGradient>({floats, i32, f32, not_bf16})}; }
};

/// Its last inputs are what the tiles so far came to: a softmax, and for training two vectors for
/// each row. These are the table's rows weighted as in Softmax::sum, and the target's row;
/// under a soft cap, each row also has its logit's slope as a factor. Its outputs are the same two,
/// and the logits if they are kept.
struct TileLogits {
  TableTile tile;
  std::optional<float> soft_cap;

  /// Readies one row's vectors for this tile's weighted rows to be added.
  void carry_vectors(const Call& call, const SoftCap& cap, Index row, float fading,
                     Index target) const {
    const Index width = tile.width;
    float* after = call.out(1) + 2 * row * width;
    if (call.inputs.size() == 3) {
      std::fill_n(after, 2 * width, 0.0F);
    } else {
      const float* before = call.in(4) + 2 * row * width;
      routines(call.cpu).float_summation.start(before, fading, after, width);
      if (before != after) std::copy_n(before + width, width, after + width);
    }
    cap.chain(row);
    if (!tile.holds(target)) return;
    const std::span chosen(after + width, width);
    decode(call.inputs[2], (target - tile.first) * width, chosen);
    // As the product takes the row, or the two would not cancel where the target is certain.
    if (call.cpu.is_bf16()) std::ranges::transform(chosen, chosen.begin(), rounded_to_bf16);
    routines(call.cpu).float_summation.start(chosen.data(), cap.slope(row, target - tile.first),
                                             chosen.data(), width);
  }

  static OpTraits traits() {
    return {.name = "tile_logits", .in_place = {{0, 3}, {1, 4}}, .rounds_inputs = true};
  }
  Demand demand(const Operands& of) const {
    const Matrix scores = scores_for(of, tile);
    Demand vectors = product_demand(of.cpu, scores, Matrix::of(of.inputs[2]), DType::F32);
    vectors.scratch += kernels::Scratch::bytes_for(scores.rows * tile.width);
    return tile_demand(scores, soft_cap.has_value(), logits_demand(of),
                       of.outputs.size() > 1 ? vectors : Demand{});
  }
  void run(const Call& call) const {
    const simd::Table& simd = routines(call.cpu);
    const bool trains = call.outputs.size() > 1;
    kernels::Scratch scratch = scratch_of(call);
    const Matrix weights = scores_in(scratch, call, tile);
    const SoftCap cap(call.cpu, soft_cap, weights, scratch);
    const Matrix logits = call.outputs.size() > 2 ? Matrix::of(call.outputs[2]) : weights;
    compute_logits(call, logits, scratch);
    split(call.cpu, weights.rows, tile.rows, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        const Softmax was = call.inputs.size() > 3 ? call.inputs[3].as<Softmax>()[row] : Softmax{};
        const float* values = cap.apply(logits, row);
        const Index target = call.inputs[1].as<std::int32_t>()[row];
        const float chosen = tile.holds(target) ? values[target - tile.first] : was.chosen;
        const float most = std::max(was.most, simd.maximum(values, tile.rows));
        const float fading = std::exp(was.most - most);
        const float sum = simd.exponentiate(values, most, weights.row(row), tile.rows);
        call.outputs[0].as<Softmax>()[row] = {most, was.sum * fading + sum, chosen};
        if (trains) carry_vectors(call, cap, row, fading, target);
      }
    });
    if (trains) add_weighted_rows(call, weights, scratch);
  }
  /// They are summed by themselves first. One sum over a whole vocabulary would lose the many terms
  /// that are too small to change it.
  void add_weighted_rows(const Call& call, const Matrix& weights, kernels::Scratch scratch) const {
    kernels::PackedFactor packed{call.packed_weight, call.is_packed};
    if (packed.space)  // after the tile as the logits take it
      packed.space += logits_demand({call.cpu, 0, call.inputs, call.outputs}).packed_weight;
    const Index width = tile.width;
    const Matrix sums =
        Matrix::of(scratch.floats(weights.rows * width), weights.rows, width, width);
    kernels::matmul(call.cpu, weights, Matrix::of(call.inputs[2]), sums, {.packed = packed},
                    scratch);
    split(call.cpu, sums.rows, width, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        float* vector = call.out(1) + 2 * row * width;
        routines(call.cpu).add(vector, sums.row(row), vector, width);
      }
    });
  }
  static Kernels kernels() { return {kernel<TileLogits>({floats, i32, floats_or_quantized, f32})}; }
  // What is passed back as the gradient of a running softmax is the whole one, which determines it.
  void gradient(Backward& back) const {
    const bool has_logits = back.node().outputs.size() > 2;
    std::vector reads{back.input(0), back.input(1), back.input(2), back.upstream()};
    if (has_logits) reads.push_back(back.output(2));
    back.emit_late(2, TileGradient{tile, soft_cap, has_logits}, reads);
    back.pass(3, back.upstream());
  }
};

/// Its inputs are the targets, the whole softmax and its vectors.
struct InputGradient {
  static OpTraits traits() { return {"cross_entropy_gradient"}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 4)}; }
  static void run(const Call& call) {
    require_finite_losses(call.inputs[0], call.inputs[1]);
    const simd::Summation<float>& sum = routines(call.cpu).float_summation;
    const Index width = call.outputs[0].shape[-1];
    split(call.cpu, call.inputs[0].elements(), width, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        const float* vectors = call.in(2) + 2 * row * width;
        float* dx = call.out() + row * width;
        if (call.inputs[0].as<std::int32_t>()[row] == ignored_target) {
          std::fill_n(dx, width, 0.0F);
        } else {
          sum.start(vectors, 1 / call.inputs[1].as<Softmax>()[row].sum, dx, width);
          sum.add(vectors + width, -1, dx, width);
        }
      }
    });
  }
  static Kernels kernels() { return {kernel<InputGradient>({i32, f32})}; }
};

/// Its inputs are the targets, the whole softmax, and x, so that x gets a gradient.
struct Scores {
  std::optional<TensorId> vectors;  ///< for the gradient alone, so no later pass need rename it

  static OpTraits traits() { return {.name = "cross_entropy", .rounds_inputs = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 30)}; }
  static void run(const Call& call) {
    for (Index row = 0, rows = call.inputs[0].elements(); row < rows; ++row) {
      const auto [most, sum, chosen] = call.inputs[1].as<Softmax>()[row];
      call.outputs[0].as<Score>()[row] =
          call.inputs[0].as<std::int32_t>()[row] == ignored_target
              ? Score{0, 0}
              : Score{std::log(sum) + (most - chosen), chosen == most ? 1.0F : 0.0F};
    }
  }
  static Kernels kernels() { return {kernel<Scores>({i32, f32, floats})}; }
  void gradient(Backward& back) const {
    if (!vectors) back.refuse();
    back.pass(1, back.input(1));
    back.emit({2}, InputGradient{}, {back.input(0), back.input(1), *vectors});
  }
};

}  // namespace

Op tied_tile_gradient(const Op& waiting, TokenTerm term) {
  auto gradient = std::any_cast<TileGradient>(waiting.attributes);
  gradient.tied = term;
  return gradient;
}

TensorId projected_cross_entropy(Graph& graph, TensorId x, Tiles table, TensorId targets,
                                 Logits logits, std::optional<float> soft_cap) {
  // One tile's logits might as well be kept, which saves computing them again.
  if (table.size() == 1)
    return cross_entropy(graph, projection(graph, x, table, soft_cap), targets);
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "cross_entropy", targets, {shape[0]});

  const bool trains = logits != Logits::NoGradient;
  std::vector<Graph::Output> totals{{TensorType{Shape{shape[0], sizeof(Softmax) / sizeof(float)}}}};
  if (trains) totals.push_back({TensorType{Shape{shape[0], 2, shape[1]}}});
  std::vector<TensorId> whole;
  for_each_tile(graph, table, [&](TensorId id, TableTile tile) {
    require_shape(graph, "cross_entropy", id, {tile.rows, shape[1]});
    whole.insert(whole.begin(), {x, targets, id});
    std::vector<Graph::Output> outputs = totals;
    if (logits == Logits::Kept) outputs.push_back({TensorType{Shape{shape[0], tile.rows}}});
    whole = graph.apply(TileLogits{tile, soft_cap}, whole, outputs);
    whole.resize(totals.size());
  });
  const Scores scores{trains ? std::optional(whole[1]) : std::nullopt};
  return apply_loss(graph, scores, {targets, whole[0], x}, {shape[0]});
}

}  // namespace snug::ops
