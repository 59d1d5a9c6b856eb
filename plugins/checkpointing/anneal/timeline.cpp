#include "timeline.hpp"

#include <algorithm>
#include <utility>

namespace anneal {
namespace {

int reads(const Timeline::Use& use) { return use.access == Access::Read ? 1 : 0; }
int destroys(const Timeline::Use& use) { return use.access == Access::Destroy ? 1 : 0; }

}  // namespace

Timeline::Timeline(const Graph& graph)
    : graph_(&graph),
      steps_{{Time::start()}, {Time::end()}},
      runs_(graph.ops.size()),
      spare_(graph.ops.size()) {
  for (const Tensor& tensor : graph.tensors) {
    const auto first = static_cast<std::uint32_t>(uses_.size());
    const bool given = tensor.producer == SNUG_NO_INDEX;
    uses_.push_back({first, first + 1, opening, given ? Access::Write : Access::Destroy});
    uses_.push_back({first, first + 1, closing, tensor.result ? Access::Read : Access::Destroy});
    if (tensor.result && !given) ++broken_reads_;
  }
}

Order Timeline::order() const {
  Order ops(size());
  for (std::uint32_t index = 0; index < size(); ++index) ops[index] = steps_[order_[index]].op;
  return ops;
}

const Timeline::Use& Timeline::writer(const Use& read) {
  const Use* use = &read;
  for (; use->access == Access::Read; ++work_.hops) use = &previous(*use);
  return *use;
}

StepId Timeline::allocate(OpId op) {
  if (!spare_[op].empty()) {
    const StepId id = spare_[op].back();
    spare_[op].pop_back();
    return id;
  }
  const auto id = static_cast<StepId>(steps_.size());
  const std::vector<Operand>& operands = graph_->ops[op].operands;
  steps_.push_back({.time = Time::start(),
                    .op = op,
                    .first_use = static_cast<std::uint32_t>(uses_.size()),
                    .use_count = static_cast<std::uint32_t>(operands.size())});
  for (const auto [tensor, access] : operands) {
    const OpId producer = graph_->tensors[tensor].producer;
    uses_.push_back(
        {0, 0, id, access,
         access == Access::Read && producer != SNUG_NO_INDEX && graph_->ops[producer].repeatable});
  }
  return id;
}

StepId Timeline::insert(OpId op, Time time) { return insert(op, time, closing); }

/// Finds each use's place by walking from that of `sibling`, which runs the same op or is
/// `closing`.
StepId Timeline::insert(OpId op, Time time, StepId sibling) {
  const StepId id = allocate(op);
  steps_[id].time = time;
  const std::vector<Operand>& operands = graph_->ops[op].operands;
  for (std::uint32_t position = 0; position < operands.size(); ++position) {
    std::uint32_t next = sibling == closing ? 2 * operands[position].tensor + 1
                                            : steps_[sibling].first_use + position;
    for (; this->time(uses_[next]) <= time; ++work_.hops) next = uses_[next].next;
    for (; this->time(previous(uses_[next])) > time; ++work_.hops) next = uses_[next].previous;
    const std::uint32_t use = steps_[id].first_use + position;
    uses_[use].next = next;
    uses_[use].previous = uses_[next].previous;
    link(use);
    account(uses_[use], operands[position].tensor, +1);
  }
  set_present(id, true);
  journal_.push_back({id, true});
  suspects_.push_back(id);
  return id;
}

void Timeline::erase(StepId id) {
  const std::vector<Operand>& operands = op(id).operands;
  for (auto position = static_cast<std::uint32_t>(operands.size()); position-- > 0;) {
    const std::uint32_t use = steps_[id].first_use + position;
    unlink(use);
    account(uses_[use], operands[position].tensor, -1);
  }
  set_present(id, false);
  journal_.push_back({id, false});
}

void Timeline::move(StepId id, Time time) {
  insert(steps_[id].op, time, id);
  erase(id);
}

void Timeline::link(std::uint32_t use) {
  uses_[uses_[use].previous].next = use;
  uses_[uses_[use].next].previous = use;
}

/// The use still knows its neighbours, so `link` undoes this.
void Timeline::unlink(std::uint32_t use) {
  uses_[uses_[use].previous].next = uses_[use].next;
  uses_[uses_[use].next].previous = uses_[use].previous;
}

/// Notes what it does to add `use` between its neighbours, or with a `sign` of -1 to remove it.
void Timeline::account(const Use& use, std::uint32_t tensor, int sign) {
  const Use& earlier = previous(use);
  const int kept = sign * (reads(use) - reads(next(use)));
  broken_reads_ += kept * destroys(earlier) + sign * destroys(use) * reads(next(use));
  ++work_.uses;
  if (kept == 0) return;
  if (kept < 0 && earlier.access == Access::Write) suspects_.push_back(earlier.step);
  const Bytes bytes = kept * graph_->tensors[tensor].bytes;
  touch(earlier.step, bytes);
  steps_[use.step].onward -= bytes;
}

void Timeline::touch(StepId id, Bytes onward) {
  steps_[id].onward += onward;
  if (!std::exchange(steps_[id].touched, true)) touched_.push_back(id);
}

void Timeline::set_present(StepId id, bool present) {
  steps_[id].present = present;
  runs_[steps_[id].op] += present ? 1 : -1;
  present_ += present ? 1 : -1;
  added_cost_ += present ? op(id).cost : -op(id).cost;
  touch(id, 0);
}

void Timeline::prune() {
  const auto wanted = [&](const Use& use) { return use.access != Access::Read && read_later(use); };
  while (valid() && !suspects_.empty()) {
    const StepId id = suspects_.back();
    suspects_.pop_back();
    if (steps_[id].present && repeated(id) && std::ranges::none_of(uses(id), wanted)) erase(id);
  }
}

Bytes Timeline::footprint(StepId id) const {
  const auto dies = [&](std::uint32_t input) { return !read_later(uses(id)[input]); };
  return graph_->footprint(op(id), dies);
}

const Edit& Timeline::describe() {
  for (const StepId id : touched_) {
    const Step& step = steps_[id];
    Change change{.time = step.time, .onward = step.onward, .step = id};
    if (step.present) {
      change.here = footprint(id) - steps_[order_[step.time.index()]].footprint;
      if (change.here != 0 || !step.time.settled()) change.kind = Change::Kind::Runs;
    } else if (step.time.settled()) {
      change.kind = Change::Kind::Vanishes;
    }
    if (change.onward != 0 || change.kind != Change::Kind::Passes) edit_.push_back(change);
  }
  std::ranges::sort(edit_, {}, &Change::time);
  work_.uses += edit_.size();
  return edit_;
}

void Timeline::commit() {
  rewritten_.clear();
  sweep(
      edit_,
      [&](std::uint32_t lower, std::uint32_t upper, Bytes) {
        rewritten_.insert(rewritten_.end(), order_.begin() + lower, order_.begin() + upper);
        return true;
      },
      [](std::uint32_t) {},
      [&](const Change& change, Bytes) {
        rewritten_.push_back(change.step);
        steps_[change.step].footprint = footprint(change.step);
      });

  const std::uint32_t lower = edit_.front().time.index();
  const std::uint32_t upper = edit_.back().time.next_index();
  splice(order_, lower, upper, rewritten_);
  const std::uint32_t end = lower + rewritten_.size() == upper ? upper : size();
  for (std::uint32_t index = lower; index < end; ++index)
    steps_[order_[index]].time = Time::at(index);
  work_.renumbered += end - lower;
  end_trial();
}

void Timeline::roll_back() {
  for (; !journal_.empty(); journal_.pop_back()) {
    const auto [id, inserted] = journal_.back();
    const std::uint32_t first = steps_[id].first_use;
    const std::uint32_t count = steps_[id].use_count;
    for (std::uint32_t position = 0; position < count; ++position)
      inserted ? unlink(first + count - 1 - position) : link(first + position);
    set_present(id, !inserted);
  }
  end_trial();
}

void Timeline::end_trial() {
  for (const StepId id : touched_) {
    Step& step = steps_[id];
    step.touched = false;
    step.onward = 0;
    if (!step.present && id != opening) spare_[step.op].push_back(id);
  }
  journal_.clear();
  touched_.clear();
  suspects_.clear();
  edit_.clear();
  added_cost_ = 0;
  broken_reads_ = 0;
}

}  // namespace anneal
