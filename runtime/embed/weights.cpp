// A host's way to the weights: views of the arena, and copies.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <format>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.embed;

import snug.executor;
import snug.programs;
import snug.trainer;
import :gather;
import :state;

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

constexpr std::array<Index, 1> no_elements{0};
constexpr DenseArray<float> no_view{{}, no_elements};

bool holds_exactly(DType dtype, std::span<const float> values) {
  std::array<float, 256> stored;
  std::array<float, 256> back;
  const TensorView view{reinterpret_cast<std::byte*>(stored.data()), {std::ssize(stored)}, dtype};
  for (std::size_t at = 0; at < values.size(); at += stored.size()) {
    const std::span part = values.subspan(at, std::min(stored.size(), values.size() - at));
    encode(part, view, 0);
    decode(view, 0, std::span(back).first(part.size()));
    if (!std::ranges::equal(part, std::span(back).first(part.size()))) return false;
  }
  return true;
}

void require_size(const WeightInfo& weight, std::size_t size) {
  if (std::cmp_not_equal(size, weight.shape.elements()))
    throw InputError(std::format(R"("{}" has the shape {}, which is {} floats, not {})",
                                 weight.name, to_string(weight.shape), weight.shape.elements(),
                                 size));
}

}  // namespace

bool HostTrainer::shows_gradients() const {
  return (keeps_gradients() || core->batches().probe_samples() > 0) && !core->report().sharded;
}

void HostTrainer::list_weights() {
  const Program& program = core->program(Task::Train);
  std::map<TensorId, TensorId> gradients;
  for (const auto [parameter, gradient] : program.gradients) gradients[parameter] = gradient;
  wholes = program.graph.whole_tensors();
  std::erase_if(wholes, [&](const WholeTensor& whole) {
    const Graph::Tensor& tensor = program.graph.tensors()[whole.tiles[0]];
    return !tensor.stored || tensor.type.dtype == DType::I64;
  });
  if (weights.empty())
    for (const auto& [shape, tiles] : wholes)
      weights.push_back(
          {program.graph.tensors()[tiles[0]].name, shape, gradients.contains(tiles[0])});

  listed_views.clear();
  if (core->is_narrow() || run.memory.offload_dir) return;
  for (std::size_t i = 0; i < wholes.size(); ++i) {
    const auto& [name, shape, trained] = weights[i];
    std::vector<TensorId> tiles = wholes[i].tiles;
    const bool has_view = !is_quantized(program.graph.type(tiles[0]).dtype);
    listed_views.push_back({name, has_view ? joined(core->executor(), tiles, shape) : no_view});
    if (!trained || !shows_gradients()) continue;
    for (TensorId& tile : tiles) tile = gradients.at(tile);
    listed_views.back().gradient = joined(core->executor(), tiles, shape);
  }
}

const std::vector<Weight>& HostTrainer::views() {
  if (run.memory.offload_dir)
    throw InputError(
        "with memory.offload a weight may be on disk, so there are no views; use read_weight and "
        "write_weight");
  if (core->is_narrow() || !core->has(Task::Predict)) {
    const ExclusiveCall call(busy);
    require_prediction(/*widens=*/true);  // now, since a later plan would end the views
  }
  return listed_views;
}

void HostTrainer::scale_gradients(float factor) const {
  for (const Weight& weight : listed_views)
    if (weight.gradient)
      for (float& value : weight.gradient->values) value *= factor;
}

void HostTrainer::clear_gradients() const {
  for (const Weight& weight : listed_views)
    if (weight.gradient) std::ranges::fill(weight.gradient->values, 0.0F);
}

std::size_t HostTrainer::find(std::string_view name) const {
  const auto found = std::ranges::find(weights, name, &WeightInfo::name);
  if (found != weights.end()) return found - weights.begin();
  std::vector<std::string> names(weights.size());
  std::ranges::transform(weights, names.begin(), &WeightInfo::name);
  throw InputError(std::format(R"(no weight is named "{}"; {})", name, suggest(name, names)));
}

const std::vector<Weight>& Trainer::weights() const { return state_->views(); }

DenseArray<float> Trainer::weight(std::string_view name) const {
  const std::size_t index = state_->find(name);
  if (is_quantized(state_->core->graph().type(state_->wholes[index].tiles[0]).dtype))
    throw InputError(std::format(R"("{}" is quantised, so it has no view; use read_weight)", name));
  return weights()[index].values;
}

DenseArray<float> Trainer::gradient(std::string_view name) const {
  const std::size_t index = state_->find(name);
  if (plan().sharded) throw InputError("with sharding, a rank has only its part of the gradients");
  if (!state_->shows_gradients())
    throw InputError("gradients last only if the trainer is made with keep_gradients");
  if (const auto gradient = weights()[index].gradient) return *gradient;
  throw InputError(std::format(R"("{}" is not trained, so it has no gradient)", name));
}

const std::vector<WeightInfo>& Trainer::weight_list() const { return state_->weights; }

OwnedArray Trainer::read_weight(std::string_view name) const {
  const Shape& shape = state_->weights[state_->find(name)].shape;
  OwnedArray array{std::vector<float>(shape.elements()),
                   {shape.extents().begin(), shape.extents().end()}};
  read_weight(name, array.values);
  return array;
}

void Trainer::read_weight(std::string_view name, std::span<float> values) const {
  const ExclusiveCall call(state_->busy);
  const std::size_t index = state_->find(name);
  require_size(state_->weights[index], values.size());
  for (const TensorId id : state_->wholes[index].tiles) {
    state_->core->executor().read(id, [&](Index, const TensorView& piece) {
      snug::decode(piece, 0, values.first(piece.elements()));
      values = values.subspan(piece.elements());
    });
  }
}

void Trainer::write_weight(std::string_view name, std::span<const float> values) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const std::size_t index = self.find(name);
  require_size(self.weights[index], values.size());
  if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
    throw InputError(std::format(R"(a new value of "{}" is not finite)", name));
  const Graph::Tensor& tensor = self.core->graph().tensors()[self.wholes[index].tiles[0]];
  if (is_quantized(tensor.type.dtype))
    throw InputError(std::format(
        R"("{}" is quantised, and its original is kept in a file alone; use load_weights)", name));
  const PlanChange change{.widens = !holds_exactly(tensor.type.dtype, values),
                          .detaches = tensor.source != nullptr};
  if (change.widens || change.detaches) self.replan(change);
  for (const TensorId id : self.wholes[index].tiles)
    self.core->executor().write(id, [&](Index, const TensorView& piece) {
      snug::encode(values.first(piece.elements()), piece, 0);
      values = values.subspan(piece.elements());
    });
}

}  // namespace snug
