// The cross-entropy of the logits x table^T, a tile of the table at a time. The softmax is summed
// as it goes, and rescaled whenever its maximum rises (Milakov and Gimelshein, 2018).
//
// The forward pass sums the gradient of x along with the softmax. So the backward pass needs a tile
// only for that tile's own gradient, which can wait until the embedding's is due.
module;
#include <algorithm>
#include <any>
#include <cmath>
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

namespace snug::ops {
namespace {

/// One row's softmax over the tiles so far.
struct Softmax {
  float most = std::numeric_limits<float>::lowest();
  float sum = 0;     ///< of exp(logit - most)
  float chosen = 0;  ///< the target's logit
};

/// Every op on a tile has x, the targets and the tile as its first inputs.
kernels::Matrix<float> logits_of(const Call& call, TableTile tile, kernels::Scratch& scratch) {
  const Index rows = rows_of(call.inputs[0]);
  const kernels::Matrix<float> logits{scratch.floats(rows * tile.rows), rows, tile.rows, tile.rows};
  kernels::matmul(call.cpu, as_matrix(call.inputs[0]).view(), {call.inputs[2], true}, logits, {},
                  scratch);
  return logits;
}

/// Turns rows of logits z into cap tanh(z / cap), if there is a cap, and later takes their
/// gradients back through that.
class SoftCap {
 public:
  SoftCap(const Cpu& cpu, std::optional<float> cap, kernels::Matrix<float> logits,
          kernels::Scratch& scratch)
      : simd_(routines(cpu)), cap_(cap), logits_(logits), tanhs_(logits) {
    if (cap) tanhs_.data = scratch.floats(logits.rows * logits.columns);
  }

  void apply(Index row) const {
    if (!cap_) return;
    float* tanhs = tanhs_.row(row);
    simd_.float_summation.start(logits_.row(row), 1 / *cap_, tanhs, tanhs_.columns);
    simd_.tanh.forward(tanhs, nullptr, tanhs, tanhs_.columns);
    simd_.float_summation.start(tanhs, *cap_, logits_.row(row), tanhs_.columns);
  }
  /// Multiplies what has replaced the row's logits by their slopes.
  void chain(Index row) const {
    if (cap_)
      simd_.tanh.backward(logits_.row(row), tanhs_.row(row), logits_.row(row), tanhs_.columns);
  }
  float slope(Index row, Index column) const {
    const float tanh = cap_ ? tanhs_.row(row)[column] : 0;
    return 1 - tanh * tanh;
  }

 private:
  const simd::Table& simd_;
  std::optional<float> cap_;
  kernels::Matrix<float> logits_;
  kernels::Matrix<float> tanhs_;
};

/// A loss is finite if its parts are, since the sum is at least 1.
void require_finite_losses(const TensorView& targets, const TensorView& softmax) {
  for (Index row = 0; row < targets.elements(); ++row) {
    const auto [most, sum, chosen] = softmax.as<Softmax>()[row];
    if (targets.as<std::int32_t>()[row] != ignored_target) require_finite(sum + (most - chosen));
  }
}

Demand tile_demand(const Operands& of, TableTile tile, Index products, bool capped) {
  const Index rows = rows_of(of.inputs[0]);
  const DType dtype = of.inputs[2].dtype;
  return {static_cast<double>(rows) * static_cast<double>(tile.rows) *
              static_cast<double>(2 * products * tile.width + (capped ? 90 : 30)),
          (capped ? 2 : 1) * kernels::Scratch::bytes_for(checked_multiply(rows, tile.rows)) +
              kernels::matmul_scratch(of.cpu, tile.rows, tile.width, rows, true),
          std::max(kernels::matmul_thread_scratch(of.cpu, tile.rows, tile.width, dtype),
                   kernels::matmul_thread_scratch(of.cpu, tile.width, std::max(tile.rows, rows),
                                                  dtype))};
}

struct TileGradient {
  TableTile tile;
  std::optional<float> soft_cap;

  static OpTraits traits() { return {"tile_gradient"}; }
  Demand demand(const Operands& of) const { return tile_demand(of, tile, 2, soft_cap.has_value()); }
  void run(const Call& call) const {
    require_finite_losses(call.inputs[1], call.inputs[3]);
    const simd::Table& simd = routines(call.cpu);
    kernels::Scratch scratch = scratch_of(call);
    const kernels::Matrix<float> dlogits = logits_of(call, tile, scratch);
    const SoftCap cap(call.cpu, soft_cap, dlogits, scratch);
    split(call.cpu, dlogits.rows, tile.rows, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        float* values = dlogits.row(row);
        const Index target = call.inputs[1].as<std::int32_t>()[row];
        if (target == ignored_target) {
          std::fill_n(values, tile.rows, 0.0F);
          continue;
        }
        const Softmax& whole = call.inputs[3].as<Softmax>()[row];
        cap.apply(row);
        simd.exponentiate(values, whole.most, values, tile.rows);
        simd.float_summation.start(values, 1 / whole.sum, values, tile.rows);
        if (tile.holds(target)) values[target - tile.first] -= 1;
        cap.chain(row);
      }
    });
    kernels::matmul(call.cpu, dlogits.view().transposed(), {call.inputs[0], false},
                    as_matrix(call.outputs[0]), {.add = call.adds(0)}, scratch);
  }
  static Kernels kernels() { return {kernel<TileGradient>({f32, i32, f32})}; }
};

/// Its last inputs are what the tiles so far came to: a softmax, and for training two vectors for
/// each row. These are the table's rows weighted as in Softmax::sum, and the target's row;
/// under a soft cap, each row also has its logit's slope as a factor.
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
    routines(call.cpu).float_summation.start(chosen.data(), cap.slope(row, target - tile.first),
                                             chosen.data(), width);
  }

  static OpTraits traits() { return {.name = "tile_logits", .in_place = {{0, 3}, {1, 4}}}; }
  Demand demand(const Operands& of) const {
    return tile_demand(of, tile, std::ssize(of.outputs), soft_cap.has_value());
  }
  void run(const Call& call) const {
    const simd::Table& simd = routines(call.cpu);
    const bool trains = call.outputs.size() > 1;
    kernels::Scratch scratch = scratch_of(call);
    const kernels::Matrix<float> weights = logits_of(call, tile, scratch);
    const SoftCap cap(call.cpu, soft_cap, weights, scratch);
    split(call.cpu, weights.rows, tile.rows, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        const Softmax was = call.inputs.size() > 3 ? call.inputs[3].as<Softmax>()[row] : Softmax{};
        cap.apply(row);
        float* values = weights.row(row);
        const Index target = call.inputs[1].as<std::int32_t>()[row];
        const float chosen = tile.holds(target) ? values[target - tile.first] : was.chosen;
        const float most = std::max(was.most, simd.maximum(values, tile.rows));
        const float fading = std::exp(was.most - most);
        call.outputs[0].as<Softmax>()[row] = {
            most, was.sum * fading + simd.exponentiate(values, most, values, tile.rows), chosen};
        if (trains) carry_vectors(call, cap, row, fading, target);
      }
    });
    if (trains)
      kernels::matmul(call.cpu, weights.view(), {call.inputs[2], false},
                      {call.out(1), weights.rows, tile.width, 2 * tile.width}, {.add = true},
                      scratch);
  }
  static Kernels kernels() { return {kernel<TileLogits>({f32, i32, floats, f32})}; }
  // What is passed back as the gradient of a running softmax is the whole one, which determines it.
  void gradient(Backward& back) const {
    back.emit_late(2, TileGradient{tile, soft_cap},
                   {back.input(0), back.input(1), back.input(2), back.upstream()});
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

  static OpTraits traits() { return {"cross_entropy"}; }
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
  static Kernels kernels() { return {kernel<Scores>({i32, f32})}; }
  void gradient(Backward& back) const {
    if (!vectors) back.refuse();
    back.pass(1, back.input(1));
    back.emit({2}, InputGradient{}, {back.input(0), back.input(1), *vectors});
  }
};

}  // namespace

TensorId projected_cross_entropy(Graph& graph, TensorId x, Tiles table, TensorId targets,
                                 bool trains, std::optional<float> soft_cap) {
  // One tile's logits might as well be kept, which saves computing them again.
  if (table.size() == 1)
    return cross_entropy(graph, projection(graph, x, table, soft_cap), targets);
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "cross_entropy", targets, {shape[0]});

  std::vector<Graph::Output> totals{{TensorType{Shape{shape[0], sizeof(Softmax) / sizeof(float)}}}};
  if (trains) totals.push_back({TensorType{Shape{shape[0], 2, shape[1]}}});
  std::vector<TensorId> whole;
  for_each_tile(graph, table, [&](TensorId id, TableTile tile) {
    require_shape(graph, "cross_entropy", id, {tile.rows, shape[1]});
    whole.insert(whole.begin(), {x, targets, id});
    whole = graph.apply(TileLogits{tile, soft_cap}, whole, totals);
  });
  const Scores scores{trains ? std::optional(whole[1]) : std::nullopt};
  return apply_loss(graph, scores, {targets, whole[0], x}, {shape[0]});
}

}  // namespace snug::ops
