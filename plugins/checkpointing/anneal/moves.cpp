#include "moves.hpp"

#include <algorithm>
#include <cmath>

namespace anneal {
namespace {

using Use = Timeline::Use;

/// How often a move draws again when it finds nothing to work on.
constexpr int attempts = 16;
constexpr std::size_t largest_edit = 96;

}  // namespace

void Moves::propose() {
  const double pick = random_.uniform();
  if (pick < 0.55) {
    shift();
  } else if (pick < 0.83) {
    recompute();
  } else if (pick < 0.94) {
    keep();
  } else {
    keep();
    recompute();
  }
  timeline_.prune();
}

/// In [1, most]. Half are spread evenly, and half favour the near.
std::uint32_t Moves::distance(std::uint32_t most) {
  return random_.chance(0.5) ? 1 + random_.below(most) : random_.log_uniform(most);
}

/// How many steps the one at `index` can pass before it meets a reader of its outputs.
std::uint32_t Moves::room_after(std::uint32_t index) const {
  std::uint32_t end = timeline_.size();
  for (const Use& use : timeline_.uses(timeline_.at(index)))
    if (use.access == Access::Write && timeline_.read_later(use))
      end = std::min(end, timeline_.time(timeline_.next(use)).index());
  return end - index - 1;
}

/// How many steps the one at `index` can pass, going back, before it meets a writer of its inputs.
std::uint32_t Moves::room_before(std::uint32_t index) {
  std::uint32_t first = 0;
  for (const Use& use : timeline_.uses(timeline_.at(index)))
    if (use.access == Access::Read)
      first = std::max(first, timeline_.time(timeline_.writer(use)).next_index());
  return index - first;
}

void Moves::shift() {
  const std::uint32_t index = random_.below(timeline_.size());
  const bool later = random_.chance(0.5);
  const std::uint32_t room = later ? room_after(index) : room_before(index);
  if (room == 0) return;
  const std::uint32_t passed = random_.chance(0.2) ? room : distance(room);
  timeline_.move(timeline_.at(index), Time::before(later ? index + passed + 1 : index - passed, 0));
}

OpId Moves::producer_of(StepId id, std::size_t position) const {
  return graph_.tensors[timeline_.op(id).operands[position].tensor].producer;
}

/// Whether the tensor lies unused from the step at `index` until `use`, which comes later.
bool Moves::idle_at(const Use& use, std::uint32_t index) const {
  return timeline_.time(timeline_.previous(use)).next_index() <= index;
}

/// Frees a tensor that lies idle over a tight step, and computes it again for its next reader.
void Moves::recompute() {
  std::uint32_t tight = random_.below(timeline_.size());
  if (profile_.excess() > 0 && random_.chance(0.8)) tight = profile_.next_over(tight);
  const std::uint32_t room = timeline_.size() - 1 - tight;
  for (int attempt = 0; attempt < attempts && room > 0; ++attempt) {
    const std::uint32_t gap = distance(room);
    const StepId reader = timeline_.at(tight + gap);
    if (!timeline_.step(reader).present || timeline_.uses(reader).empty()) continue;
    const std::uint32_t position = random_.below(timeline_.uses(reader).size());
    const Use& use = timeline_.uses(reader)[position];
    if (!use.rebuildable || !idle_at(use, tight)) continue;
    const std::uint32_t early = random_.chance(0.75) ? 0 : random_.log_uniform(gap) - 1;
    rebuild(producer_of(reader, position), tight + gap - early, tight);
    return;
  }
}

/// Runs `op` again before `index`. An input that would now have to last over the `tight` step may
/// be rebuilt in turn: along a chain, no shorter edit gains anything. The listed order of the ops
/// ranks the new steps.
void Moves::rebuild(OpId op, std::uint32_t index, std::uint32_t tight) {
  const double go_deeper = random_.chance(0.3) ? 0 : std::sqrt(random_.uniform());
  const bool share = random_.chance(0.5);
  pending_.assign(1, timeline_.insert(op, Time::before(index, op)));
  while (!pending_.empty() && timeline_.edited_steps() < largest_edit) {
    const StepId id = pending_.back();
    pending_.pop_back();
    for (std::size_t position = 0; position < timeline_.uses(id).size(); ++position) {
      const Use use = timeline_.uses(id)[position];
      if (!use.rebuildable || timeline_.read_later(use)) continue;
      if (idle_at(use, tight)) {
        if (!random_.chance(go_deeper)) continue;
        const OpId producer = producer_of(id, position);
        pending_.push_back(timeline_.insert(producer, Time::before(index, producer)));
      }
      // The copy that is now at hand can also serve the readers of the next one.
      const Use& next = timeline_.next(use);
      if (share && next.access == Access::Write) timeline_.erase(next.step);
    }
  }
}

/// Drops a repeat, so that the earlier copy stays in memory.
void Moves::keep() {
  const auto first_write = [&](const Use& use) {
    return use.access == Access::Write && timeline_.previous(use).step == Timeline::opening;
  };
  for (int attempt = 0; attempt < attempts; ++attempt) {
    const StepId id = timeline_.at(random_.below(timeline_.size()));
    if (!timeline_.repeated(id) || std::ranges::any_of(timeline_.uses(id), first_write)) continue;
    timeline_.erase(id);
    timeline_.prune();
    return;
  }
}

}  // namespace anneal
