module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.schedule;

namespace snug {
namespace {

/// When each copy of a tensor is last needed, as the step after that use.
struct Ends {
  std::vector<Index> outputs;     ///< of each write, from the last to the first
  Table<TensorId, Index> inputs;  ///< of the tensors that are there from the start
};

Ends find_ends(const Problem& problem, const Schedule& schedule) {
  const Index length = std::ssize(schedule);
  Ends ends{.inputs = Table<TensorId, Index>(problem.tensors.size())};
  Table<TensorId, Index>& end = ends.inputs;
  for (const TensorId id : problem.tensors.ids())
    if (problem.tensors[id].result) end[id] = length + 1;

  for (Index step = length; step-- > 0;) {
    const Problem::Op& op = problem.ops[schedule[step]];
    for (std::size_t output = op.outputs.size(); output-- > 0;)
      ends.outputs.push_back(std::max(std::exchange(end[op.outputs[output]], 0), step + 1));
    for (const TensorId input : op.inputs) end[input] = std::max(end[input], step + 1);
  }
  return ends;
}

bool may_overwrite(const Problem::Op& op, std::uint32_t output, TensorId tensor) {
  for (std::uint32_t input = 0; input < op.inputs.size(); ++input)
    if (op.inputs[input] == tensor && std::ranges::count(op.in_place, InPlace{output, input}) == 0)
      return false;
  return true;
}

class Tracker {
 public:
  Tracker(const Problem& problem, bool in_place)
      : problem_(problem), in_place_(in_place), holder_(problem.tensors.size()) {}

  Lifetimes track(const Schedule& schedule, bool with_steps) && {
    const Ends ends = find_ends(problem_, schedule);
    const auto producer = producers(problem_);
    for (const TensorId id : problem_.tensors.ids()) {
      const Problem::Tensor& tensor = problem_.tensors[id];
      if (!producer[id] && !tensor.persistent)
        holder_[id] = add({tensor.bytes, 0, std::max<Index>(ends.inputs[id], 1)}, tensor.kind);
    }
    if (with_steps) lifetimes_.inputs = holder_;

    auto end = ends.outputs.rbegin();
    Lifetimes::Step uses;
    for (Index step = 0; step < std::ssize(schedule); ++step) {
      const Problem::Op& op = problem_.ops[schedule[step]];
      uses.outputs.clear();
      for (std::uint32_t output = 0; output < op.outputs.size(); ++output)
        uses.outputs.push_back(write(op, output, step, *end++));
      uses.scratch.reset();
      if (op.scratch > 0) uses.scratch = add({op.scratch, step, step + 1}, TensorKind::Scratch);
      if (with_steps) lifetimes_.steps.push_back(uses);
    }
    return std::move(lifetimes_);
  }

 private:
  std::size_t add(Buffer buffer, TensorKind kind) {
    lifetimes_.buffers.push_back(buffer);
    lifetimes_.kinds.push_back(kind);
    return lifetimes_.buffers.size() - 1;
  }

  std::optional<std::size_t> write(const Problem::Op& op, std::uint32_t output, Index step,
                                   Index end) {
    const TensorId id = op.outputs[output];
    const Problem::Tensor& tensor = problem_.tensors[id];
    if (tensor.persistent) return std::nullopt;
    const auto donor = tensor.replaces ? tensor.replaces : dying_input(op, output, step);
    holder_[id] = donor ? std::exchange(holder_[*donor], std::nullopt)
                        : add({tensor.bytes, step, end}, tensor.kind);
    lifetimes_.buffers[*holder_[id]].upper = end;
    return holder_[id];
  }

  std::optional<TensorId> dying_input(const Problem::Op& op, std::uint32_t output,
                                      Index step) const {
    if (!in_place_) return std::nullopt;
    for (const InPlace pair : op.in_place) {
      const TensorId input = op.inputs[pair.input];
      if (pair.output != output || !holder_[input] || !may_overwrite(op, output, input)) continue;
      const Buffer& buffer = lifetimes_.buffers[*holder_[input]];
      if (buffer.upper == step + 1 && buffer.size == problem_.tensors[op.outputs[output]].bytes)
        return input;
    }
    return std::nullopt;
  }

  const Problem& problem_;
  bool in_place_;
  Table<TensorId, std::optional<std::size_t>> holder_;  ///< the buffer with each latest copy
  Lifetimes lifetimes_;
};

/// For each step, the run of steps around it that belong to the same pass over the same layer.
std::vector<Buffer> passes_of(const Problem& problem, const Schedule& schedule) {
  const auto pass = [&](Index step) {
    return std::pair(problem.ops[schedule[step]].phase, problem.ops[schedule[step]].layer);
  };
  std::vector<Buffer> passes;
  for (Index lower = 0, upper = 0; lower < std::ssize(schedule); lower = upper) {
    while (upper < std::ssize(schedule) && pass(upper) == pass(lower)) ++upper;
    passes.resize(upper, {0, lower, upper});
  }
  return passes;
}

Lifetimes track(const Problem& problem, const Schedule& schedule, Sharing sharing,
                bool with_steps) {
  Lifetimes lifetimes = Tracker(problem, sharing.in_place).track(schedule, with_steps);
  if (schedule.empty()) return lifetimes;
  const Index length = std::ssize(schedule);
  const std::vector<Buffer> passes = sharing.late_allocation && sharing.early_release
                                         ? std::vector<Buffer>()
                                         : passes_of(problem, schedule);
  for (Buffer& buffer : lifetimes.buffers) {
    buffer.upper = std::min(buffer.upper, length);
    if (!sharing.late_allocation) buffer.lower = passes[buffer.lower].lower;
    if (!sharing.early_release) buffer.upper = passes[buffer.upper - 1].upper;
    if (!sharing.reuse) buffer = {buffer.size, 0, length};
  }
  return lifetimes;
}

}  // namespace

Bytes peak_of(std::span<const Buffer> buffers) {
  std::vector<std::pair<Index, Bytes>> changes;
  for (const Buffer& buffer : buffers) {
    changes.emplace_back(buffer.lower, buffer.size);
    changes.emplace_back(buffer.upper, -buffer.size);
  }
  std::ranges::sort(changes);
  Bytes live = 0;
  Bytes peak = 0;
  for (const auto& [step, change] : changes) {
    live = checked_add(live, change);
    peak = std::max(peak, live);
  }
  return peak;
}

Lifetimes lifetimes_of(const Problem& problem, const Schedule& schedule, Sharing sharing) {
  return track(problem, schedule, sharing, true);
}

Bytes peak_of(const Problem& problem, const Schedule& schedule, Sharing sharing) {
  return std::ranges::max(
      live_bytes(track(problem, schedule, sharing, false).buffers, schedule.size()));
}

std::vector<Bytes> live_bytes(std::span<const Buffer> buffers, std::size_t steps) {
  std::vector<Bytes> live(steps + 2);  // at first, the change at each step
  for (const auto& [size, lower, upper] : buffers) {
    live[lower] = checked_add(live[lower], size);
    live[upper] = checked_add(live[upper], -size);
  }
  std::partial_sum(live.begin(), live.end(), live.begin(), checked_add);
  return live;
}

}  // namespace snug
