module;
#include <algorithm>
#include <cstddef>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.embed;

import snug.accumulate;
import snug.autodiff;
import snug.executor;
import snug.os;
import snug.report;
import snug.trainer;
import :blueprint;
import :gather;
import :residence;

namespace snug {
namespace {

/// A host sees one array, so the tiles must lie side by side. `shape` must outlive the result.
DenseArray<float> joined(const Executor& executor, std::span<const TensorId> tiles,
                         const Shape& shape) {
  const TensorView whole{executor.view(tiles[0]).data, shape};
  for (const std::byte* next = whole.data; const TensorId tile : tiles) {
    if (executor.view(tile).data != next) throw Error("the tiles of a weight lie apart");
    next += executor.view(tile).bytes();
  }
  return dense(whole, shape);
}

}  // namespace

Residence::Residence(const Blueprint& blueprint, Bytes budget)
    : blueprint_(blueprint),
      kept_bytes_(persistent_bytes(
          lower(blueprint.training[0].graph, 1, blueprint.request.keeps_gradients))) {
  const Fit fit = blueprint.fit(budget);
  release_free_memory();
  if (blueprint.host_arena.empty()) own_arena_.emplace(fit.report.arena);
  settle(fit);
  clear_gradients();
}

void Residence::replan(Bytes budget) {
  // Between updates the rest of the arena holds nothing, and planning needs the room.
  if (own_arena_) own_arena_->release_after(kept_bytes_);
  const Fit fit = blueprint_.fit(budget);
  release_free_memory();
  if (own_arena_) own_arena_->resize(fit.report.arena, kept_bytes_);
  settle(fit);
}

void Residence::settle(const Fit& fit) {
  const std::span<std::byte> arena = own_arena_ ? own_arena_->bytes() : blueprint_.host_arena;
  plan_ = fit.report;
  training_.emplace(blueprint_.training, fit.main, arena);
  prediction_.emplace(blueprint_.prediction[0].graph, fit.forward_programs[0].micro_batch,
                      fit.forward_programs[0].plans[0], arena);
  if (!blueprint_.evaluation.empty())
    evaluation_.emplace(blueprint_.evaluation, fit.forward_programs[1], arena);
  list_weights();
}

void Residence::list_weights() {
  const Program& program = blueprint_.training[0];
  std::map<TensorId, TensorId> gradients;
  if (blueprint_.request.keeps_gradients && !plan_.sharded)
    for (const auto [parameter, gradient] : program.gradients) gradients[parameter] = gradient;

  weights_.clear();
  for (const WholeTensor& whole : wholes_) {
    const Graph::Tensor& tensor = program.graph.tensors()[whole.tiles[0]];
    if (!tensor.stored || tensor.type.dtype != DType::F32) continue;
    weights_.push_back({tensor.name, joined(training_->executor(), whole.tiles, whole.shape)});
    if (!gradients.contains(whole.tiles[0])) continue;
    std::vector<TensorId> tiles = whole.tiles;
    for (TensorId& tile : tiles) tile = gradients.at(tile);
    weights_.back().gradient = joined(training_->executor(), tiles, whole.shape);
  }
}

void Residence::clear_gradients() const {
  for (const Weight& weight : weights_)
    if (weight.gradient) std::ranges::fill(weight.gradient->values, 0.0F);
}

}  // namespace snug
