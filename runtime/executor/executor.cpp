module;
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.executor;

namespace snug {

Executor::Executor(const Graph& graph, Index micro_batch, const VerifiedPlan& plan, Space space)
    : graph_(&graph),
      micro_batch_(micro_batch),
      courier_(graph, plan.plan(), space),
      final_address_(graph.tensors().size()),
      usage_(graph.tensors().size()) {
  const Plan& layout = plan.plan();
  const std::span<std::byte> arena = space.arena;
  const Bytes desks = graph.desk_bytes(micro_batch);
  const Bytes first_desk = (std::ssize(arena) - desks) / tensor_alignment * tensor_alignment;
  if (layout.arena_bytes > first_desk || layout.homes.size() != graph.tensors().size())
    throw Error("the plan was made for another graph, or a larger arena");
  desks_ = arena.subspan(first_desk, desks);
  for (const TensorId id : graph.tensors().ids())
    if (layout.homes[id]) final_address_[id] = arena.data() + *layout.homes[id];

  std::size_t operand_count = 0;
  for (std::size_t index = 0; index < layout.steps.size(); ++index)
    operand_count += plan.inputs(index).size() + layout.steps[index].outputs.size();
  views_.reserve(operand_count);  // the steps point into it
  steps_.reserve(layout.steps.size());

  for (std::size_t index = 0; index < layout.steps.size(); ++index) {
    const Plan::Step& placed = layout.steps[index];
    const Graph::Node& node = graph.nodes()[placed.op];
    const std::size_t first = views_.size();
    for (const Bytes offset : plan.inputs(index)) views_.push_back({arena.data() + offset});
    for (const Bytes offset : placed.outputs) views_.push_back({arena.data() + offset});

    Step step{&node, std::span(views_).subspan(first),
              arena.subspan(placed.scratch, node.op.demand_at(micro_batch).scratch)};
    for (std::size_t output = 0; output < node.outputs.size(); ++output) {
      const Graph::Tensor& tensor = graph.tensors()[node.outputs[output]];
      final_address_[node.outputs[output]] = arena.data() + placed.outputs[output];
      if (tensor.kind == TensorKind::Gradient)
        (tensor.replaces ? step.later_terms : step.first_terms) |= 1U << output;
      if (node.site.phase == Phase::Forward && (node.op.once || tensor.replaces))
        step.forward_effect = true;
    }
    steps_.push_back(step);
  }
}

TensorView Executor::view(TensorId id, Index samples) const {
  const TensorType& type = graph_->tensors()[id].type;
  return {courier_.in_tier(id) ? courier_.staging() : final_address_[id], type.shape_for(samples),
          type.dtype};
}

TensorView Executor::read(TensorId id) const {
  if (courier_.in_tier(id)) courier_.stage(id, Transfer::Kind::Load);
  return view(id);
}

void Executor::write(TensorId id, const std::function<void(const TensorView&)>& fill) const {
  fill(view(id));
  if (courier_.in_tier(id)) courier_.stage(id, Transfer::Kind::Store);
}

void Executor::run(const Moment& moment) {
  start(moment);
  resume(moment);
}

void Executor::run_until(const Moment& moment, OpId op) {
  start(moment);
  while (steps_.at(next_).node != &graph_->nodes()[op]) advance(moment);
}

void Executor::resume(const Moment& moment) {
  while (next_ < steps_.size()) advance(moment);
}

void Executor::update(const Moment& moment) {
  if (samples_ == 0) resize(1);
  for (std::size_t index = 0; index < steps_.size(); ++index)
    if (steps_[index].node->site.phase == Phase::Update) run_step(index, moment);
}

void Executor::start(const Moment& moment) {
  if (moment.samples != samples_) resize(moment.samples);
  next_ = 0;
  counters_ = {};
  for (const TensorId id : usage_.ids()) usage_[id] = {};
  courier_.reach(0, moment);
}

void Executor::advance(const Moment& moment) {
  run_step(next_, moment);
  courier_.reach(static_cast<Index>(++next_), moment);
}

void Executor::run_step(std::size_t index, const Moment& moment) {
  const Step& step = steps_[index];
  const Graph::Node& node = *step.node;
  if (node.site.phase == Phase::Update ? !moment.updates : moment.idle) return;
  if (step.forward_effect && moment.replays) return;
  const double start = timer_ ? seconds_now() : 0;
  node.op.kernel({.cpu = graph_->cpu(),
                  .moment = moment,
                  .inputs = step.operands.first(node.op.inputs.size()),
                  .outputs = step.operands.last(node.outputs.size()),
                  .scratch = step.scratch,
                  .desks = desks_.data(),
                  .desk_bytes = std::ssize(desks_) / graph_->cpu().threads,
                  .adding = step.later_terms | (moment.accumulates ? step.first_terms : 0)});
  if (timer_) timer_({node.name, node.site.phase, is_repeat(node), start, seconds_now()});
  count(node);
  if (observer_) observer_(index);
}

/// Fewer samples only shorten tensors, so the plan's addresses hold.
void Executor::resize(Index samples) {
  if (samples < 1 || samples > micro_batch_) throw Error("a micro-batch is larger than planned");
  for (const Step& step : steps_) {
    auto operand = step.operands.begin();
    for (const auto* ids : {&step.node->op.inputs, &step.node->outputs})
      for (const TensorId id : *ids) {
        const TensorType& type = graph_->tensors()[id].type;
        *operand = {operand->data, type.shape_for(samples), type.dtype};
        ++operand;
      }
  }
  samples_ = samples;
}

void Executor::count(const Graph::Node& node) {
  const bool repeat = is_repeat(node);
  if (repeat) ++counters_.recomputations;
  for (const TensorId id : node.op.inputs) {
    Usage& usage = usage_[id];
    if (std::exchange(usage.read, true) && usage.copies > 1) ++counters_.cache_hits;
    if (repeat && usage.copies == 1 && graph_->tensors()[id].kind == TensorKind::Activation &&
        !std::exchange(usage.checkpoint, true))
      ++counters_.checkpoints;
  }
  for (const TensorId id : node.outputs) {
    ++usage_[id].copies;
    usage_[id].read = false;
  }
}

}  // namespace snug
