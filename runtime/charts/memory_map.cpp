module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.charts;

namespace snug {
namespace {

using Block = MemoryMap::Block;

/// Follows a plan, and notes how long each copy of a tensor is needed.
class Surveyor {
 public:
  Surveyor(const Problem& problem, const Plan& plan) : problem_(problem), plan_(plan) {}

  std::vector<Block> survey() && {
    const Index length = std::ssize(plan_.steps);
    for (const TensorId id : problem_.tensors.ids())
      if (plan_.homes[id] && !problem_.tensors[id].replaces)
        open(id, *plan_.homes[id], 0, problem_.tensors[id].persistent ? length : 1);

    auto transfer = plan_.offloading.transfers.begin();
    for (Index step = 0; step <= length; ++step) {
      for (; transfer != plan_.offloading.transfers.end() && transfer->start == step; ++transfer)
        follow(*transfer);
      if (step < length) follow(plan_.steps[step], step);
    }
    for (const TensorId id : problem_.tensors.ids())
      if (problem_.tensors[id].result) extend(id, length);
    std::erase_if(blocks_, [](const Block& block) { return block.lower >= block.upper; });
    return std::move(blocks_);
  }

 private:
  void open(TensorId id, Bytes address, Index lower, Index upper) {
    const Problem::Tensor& tensor = problem_.tensors[id];
    latest_[id] = blocks_.size();
    blocks_.push_back({tensor.name, tensor.kind, address, tensor.bytes, lower, upper});
  }

  void extend(TensorId id, Index upper) {
    if (latest_[id]) blocks_[*latest_[id]].upper = std::max(blocks_[*latest_[id]].upper, upper);
  }

  bool lies_at(TensorId id, Bytes address) const {
    return latest_[id] && blocks_[*latest_[id]].address == address;
  }

  void follow(const Transfer& transfer) {
    if (transfer.kind == Transfer::Kind::Store) {
      extend(transfer.tensor, transfer.wait);
      return;
    }
    const Index segment_end =
        std::ranges::upper_bound(segments_, transfer.start, {}, &Segment::upper)->upper;
    open(transfer.tensor, transfer.address, transfer.start,
         transfer.once_a_sweep ? segment_end : transfer.wait);
  }

  void follow(const Plan::Step& placed, Index step) {
    const Problem::Op& op = problem_.ops[placed.op];
    Bytes scratch = op.scratch;
    const TiledStep* tiled = plan_.offloading.tiled_step(step);
    const auto streams = tiled ? std::span(tiled->streams) : std::span<const Stream>();
    for (const Stream& stream : streams) {
      const auto [id, axis, unit_bytes] = *op.cut_of(stream.tensor());
      scratch = stream.window + 2 * tiled->units[axis] * unit_bytes;
      latest_[id].reset();
    }
    for (const TensorId input : op.inputs) extend(input, step + 1);
    for (std::size_t output = 0; output < op.outputs.size(); ++output)
      if (std::ranges::count(streams, op.outputs[output], &Stream::output) == 0)
        write(op, op.outputs[output], placed.outputs[output], step);
    if (scratch > 0)
      blocks_.push_back({op.name, TensorKind::Scratch, placed.scratch, scratch, step, step + 1});
  }

  void write(const Problem::Op& op, TensorId id, Bytes address, Index step) {
    const Problem::Tensor& tensor = problem_.tensors[id];
    if (tensor.replaces) latest_[id] = latest_[*tensor.replaces];
    if ((tensor.replaces || tensor.persistent) && lies_at(id, address)) {
      extend(id, step + 1);
      return;
    }
    for (const TensorId input : op.inputs)  // an op that works in place ends its input
      if (lies_at(input, address)) blocks_[*latest_[input]].upper = step;
    open(id, address, step, step + 1);
  }

  const Problem& problem_;
  const Plan& plan_;
  Table<TensorId, std::optional<std::size_t>> latest_{problem_.tensors.size()};
  std::vector<Segment> segments_ = plan_.offloading.segments(std::ssize(plan_.steps));
  std::vector<Block> blocks_;
};

/// That of the first op that touches each tensor. An update has none, and takes its operands'.
Table<TensorId, std::optional<std::uint32_t>> layer_of_tensors(const Problem& problem) {
  Table<TensorId, std::optional<std::uint32_t>> layers(problem.tensors.size());
  for (const OpId id : problem.ops.ids()) {
    const Problem::Op& op = problem.ops[id];
    std::optional<std::uint32_t> layer = op.layer;
    if (op.phase == Phase::Update) layer = op.inputs.empty() ? std::nullopt : layers[op.inputs[0]];
    for (const auto* operands : {&op.inputs, &op.outputs})
      for (const TensorId operand : *operands) {
        const auto earlier = problem.tensors[operand].replaces;
        if (!layers[operand]) layers[operand] = earlier ? layers[*earlier] : layer;
      }
  }
  return layers;
}

std::vector<MemoryMap::Layer> offloaded_by_layer(const Problem& problem, const Plan& plan) {
  std::vector<MemoryMap::Layer> layers(problem.layers.size());
  const auto layer_of = layer_of_tensors(problem);
  const Offloading& offloading = plan.offloading;
  std::map<Bytes, TensorId> by_slot;
  for (const Transfer& transfer : offloading.transfers)
    by_slot.emplace(transfer.slot, transfer.tensor);
  for (const TiledStep& tiled : offloading.tiled_steps)
    for (const Stream& stream : tiled.streams) by_slot.emplace(stream.slot, stream.tensor());
  for (const auto [slot, id] : by_slot) {
    if (!layer_of[id]) continue;
    const Problem::Tensor& tensor = problem.tensors[id];
    MemoryMap::Layer& layer = layers[*layer_of[id]];
    const bool passes = tensor.kind == TensorKind::Activation || tensor.kind == TensorKind::Input;
    (passes ? layer.offloaded_activations : layer.offloaded_weights) +=
        (passes ? offloading.sweep : 1) * tensor.bytes;
  }
  return layers;
}

}  // namespace

MemoryMap::MemoryMap(const Problem& problem, const Plan& plan, Bytes arena, Bytes thread_scratch)
    : blocks(Surveyor(problem, plan).survey()), layers(offloaded_by_layer(problem, plan)) {
  Table<OpId, Index> runs(problem.ops.size());
  steps.reserve(plan.steps.size());
  for (const Plan::Step& step : plan.steps) {
    const Problem::Op& op = problem.ops[step.op];
    steps.push_back({&op, ++runs[step.op] > 1});
    if (runs[step.op] != 2) continue;
    for (const TensorId id : op.outputs) layers[op.layer].recomputed += problem.tensors[id].bytes;
  }
  if (thread_scratch > 0)
    blocks.push_back({"the threads' scratch", TensorKind::Scratch, arena - thread_scratch,
                      thread_scratch, 0, std::ssize(steps)});
}

std::vector<MemoryMap::ByKind> MemoryMap::live_bytes() const {
  std::vector<ByKind> live(steps.size() + 1);
  for (const Block& block : blocks) {
    live[block.lower][static_cast<std::size_t>(block.kind)] += block.bytes;
    live[block.upper][static_cast<std::size_t>(block.kind)] -= block.bytes;
  }
  live.pop_back();
  for (std::size_t step = 1; step < live.size(); ++step)
    std::ranges::transform(live[step], live[step - 1], live[step].begin(), std::plus{});
  return live;
}

}  // namespace snug
