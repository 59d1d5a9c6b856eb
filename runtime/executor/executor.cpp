module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.executor;

namespace snug {
namespace {

Index common_length(const Graph& graph) {
  std::optional<Index> length;
  for (const TensorId id : graph.tensors().ids()) {
    const TensorType type = graph.type(id);
    if (!type.per_sample || type.is_pooled) continue;
    if (type.shape.rank() == 0 || type.shape[0] != length.value_or(type.shape[0])) return 0;
    length = type.shape[0];
  }
  return length.value_or(0);
}

}  // namespace

Executor::Executor(const Graph& graph, Index micro_batch, const VerifiedPlan& plan, Space space)
    : graph_(&graph),
      micro_batch_(micro_batch),
      length_(common_length(graph)),
      transfers_(graph, plan.plan(), space),
      segments_(plan.plan().offloading.segments(std::ssize(plan.plan().steps))),
      final_address_(graph.tensors().size()),
      usage_(graph.tensors().size()) {
  const Plan& layout = plan.plan();
  const std::span<std::byte> arena = space.arena;
  const Bytes thread_scratch = graph.thread_scratch_bytes(micro_batch);
  const Bytes first_thread_scratch =
      (std::ssize(arena) - thread_scratch) / tensor_alignment * tensor_alignment;
  if (layout.arena_bytes > first_thread_scratch || layout.homes.size() != graph.tensors().size())
    throw Error("the plan was made for another graph, or a larger arena");
  thread_scratch_ = arena.subspan(first_thread_scratch, thread_scratch);
  for (const TensorId id : graph.tensors().ids())
    if (layout.homes[id]) final_address_[id] = arena.data() + *layout.homes[id];

  std::size_t operand_count = 0;
  for (std::size_t index = 0; index < layout.steps.size(); ++index)
    operand_count += plan.inputs(index).size() + layout.steps[index].outputs.size();
  addresses_.reserve(operand_count);
  steps_.reserve(layout.steps.size());

  Table<OpId, bool> has_run(graph.nodes().size());
  for (std::size_t index = 0; index < layout.steps.size(); ++index) {
    Step& step = steps_.emplace_back(bind(plan, index, arena));
    step.is_repeat = std::exchange(has_run[step.op], true);
  }
}

Executor::Step Executor::bind(const VerifiedPlan& plan, std::size_t index,
                              std::span<std::byte> arena) {
  const Graph& graph = *graph_;
  const Plan::Step& placed = plan.plan().steps[index];
  const Graph::Node& node = graph.nodes()[placed.op];
  const Demand demand = graph.demand(placed.op, micro_batch_);
  const TiledStep* tiled = plan.plan().offloading.tiled_step(static_cast<Index>(index));
  const Bytes for_tiles = tiled && tiled->units.weights > 0 ? demand.tile_scratch : 0;
  Step step{BoundNode(graph, placed.op), addresses_.size(),
            arena.subspan(placed.scratch, demand.scratch + for_tiles), placed.op};
  if (tiled) step.tiled = std::make_unique<TiledKernel>(graph, node, *tiled, step.scratch.data());
  for (const Bytes offset : plan.inputs(index))
    addresses_.push_back(offset < 0 ? nullptr : arena.data() + offset);
  for (const Bytes offset : placed.outputs) addresses_.push_back(arena.data() + offset);
  views_.resize(std::max(views_.size(), addresses_.size() - step.first_address));

  for (std::size_t output = 0; output < node.outputs.size(); ++output) {
    const Graph::Tensor& tensor = graph.tensors()[node.outputs[output]];
    final_address_[node.outputs[output]] = arena.data() + placed.outputs[output];
    if (tensor.kind == TensorKind::Gradient)
      (tensor.replaces ? step.later_terms : step.first_terms) |= 1U << output;
    if (node.phase == Phase::Forward && (node.op.traits().once || tensor.replaces))
      step.forward_effect = true;
  }
  return step;
}

TensorView Executor::view(TensorId id, const StepContext& context) const {
  return graph_->type(id).view(transfers_.in_tier(id) ? transfers_.staging() : final_address_[id],
                               context);
}

void Executor::read(TensorId id, const Piece& take) const {
  visit(id, /*loads=*/true, /*stores=*/false, take);
}

void Executor::write(TensorId id, const Piece& fill) const {
  visit(id, /*loads=*/false, /*stores=*/true, fill);
}

void Executor::modify(TensorId id, const Piece& change) const {
  visit(id, /*loads=*/true, /*stores=*/true, change);
}

void Executor::visit(TensorId id, bool loads, bool stores, const Piece& piece) const {
  if (stores) packed_.forget_all();
  const TensorView whole = view(id);
  if (!transfers_.in_tier(id)) {
    piece(0, whole.part(0, whole.elements()));
    return;
  }
  const Index most = staged_elements(whole.dtype);
  for (Index first = 0; first < whole.elements(); first += most) {
    const TensorView values{
        transfers_.staging(), {std::min(most, whole.elements() - first)}, whole.dtype};
    const Bytes offset = bytes_of(whole.dtype, first);
    if (loads) transfers_.stage(id, Transfer::Kind::Load, offset, values.bytes());
    piece(first, values);
    if (stores && !reads_from_source(id))
      transfers_.stage(id, Transfer::Kind::Store, offset, values.bytes());
  }
}

std::size_t Executor::segment_writing(TensorId result) const {
  std::size_t found = 0;
  for (std::size_t segment = 0; segment < segments_.size(); ++segment)
    for (Index step = segments_[segment].lower; step < segments_[segment].upper; ++step)
      if (std::ranges::count(steps_[step].kernel.node().outputs, result) > 0) found = segment;
  return found;
}

bool Executor::has_updates(std::size_t segment) const {
  return std::any_of(steps_.begin() + segments_[segment].lower,
                     steps_.begin() + segments_[segment].upper,
                     [](const Step& step) { return step.kernel.node().phase == Phase::Update; });
}

void Executor::run(const StepContext& context, SegmentRun part) {
  start(context, part);
  resume(context);
}

void Executor::run(const StepContext& context) {
  for (std::size_t segment = 0; segment < segments_.size(); ++segment) run(context, {segment});
}

void Executor::run_until(const StepContext& context, OpId op) {
  if (segments_.size() > 1) throw Error("a plan in layer-major order cannot pause");
  start(context, {});
  while (&steps_.at(next_).kernel.node() != &graph_->nodes()[op]) advance(context);
}

void Executor::resume(const StepContext& context) {
  while (std::cmp_less(next_, segments_[part_.segment].upper)) advance(context);
}

void Executor::update(const StepContext& context) {
  for (std::size_t index = 0; index < steps_.size(); ++index)
    if (steps_[index].kernel.node().phase == Phase::Update) run_step(index, context);
}

void Executor::start(const StepContext& context, SegmentRun part) {
  if (context.samples < 1 || context.samples > micro_batch_)
    throw Error("a micro-batch is larger than planned");
  if (context.length && (*context.length < 1 || *context.length > length_))
    throw Error("a sequence is longer than planned, or a tensor has another first axis than it");
  if (part.segment == 0) {
    if (std::exchange(has_updated_, false)) packed_.forget_trained();
    counters_ = {};
    for (const TensorId id : usage_.ids()) usage_[id] = {};
  }
  const Segment& segment = segments_.at(part.segment);
  part_ = part;
  next_ = segment.lower;
  transfers_.begin(segment, part.micro_batch, part.is_last);
  transfers_.reach(segment.lower, context);
}

void Executor::advance(const StepContext& context) {
  try {
    run_step(next_, context);
  } catch (...) {
    packed_.forget_all();
    transfers_.drain();  // or a late load would write into the next run
    throw;
  }
  transfers_.reach(static_cast<Index>(++next_), context);
}

void Executor::run_step(std::size_t index, const StepContext& context) {
  const Step& step = steps_[index];
  const Graph::Node& node = step.kernel.node();
  if (node.phase == Phase::Update ? !context.updates : context.idle) return;
  if (step.forward_effect && context.replays) return;
  const double start = timer_ ? seconds_now() : 0;
  // A smaller or shorter micro-batch uses the start of each tensor, so the plan's addresses hold.
  TensorView* view = views_.data();  // built in place: a copy would stall on its own stores
  std::byte* const* address = &addresses_[step.first_address];
  for (const auto* ids : {&node.inputs, &node.outputs})
    for (const TensorId id : *ids)
      new (view++) TensorView(graph_->tensors()[id].type.view(*address++, context));
  Call call{.cpu = graph_->cpu(),
            .context = context,
            .inputs = std::span(views_).first(node.inputs.size()),
            .outputs = std::span(views_).subspan(node.inputs.size(), node.outputs.size()),
            .scratch = step.scratch,
            .thread_scratch = thread_scratch_.data(),
            .thread_scratch_bytes = std::ssize(thread_scratch_) / graph_->cpu().threads,
            .adding = step.later_terms | (context.accumulates ? step.first_terms : 0)};
  has_updated_ |= node.phase == Phase::Update;
  if (step.tiled) {
    step.tiled->run(step.kernel, call, views_, transfers_);
  } else {
    packed_.lend(step.op, call);
    step.kernel.run(call);
  }
  if (timer_) timer_({node.name, node.phase, step.is_repeat, start, seconds_now()});
  if (part_.is_last) count(step);
  if (observer_) observer_(index);
}

void Executor::count(const Step& step) {
  const Graph::Node& node = step.kernel.node();
  const bool repeat = step.is_repeat;
  if (repeat) ++counters_.recomputations;
  for (const TensorId id : node.inputs) {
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
