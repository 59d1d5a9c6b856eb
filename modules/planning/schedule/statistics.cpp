module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <numeric>
#include <optional>
#include <utility>
#include <vector>

module snug.schedule;

namespace snug {
namespace {

using ByKind = std::array<Bytes, tensor_kind_count>;

Bytes& of_kind(ByKind& bytes, TensorKind kind) { return bytes[static_cast<std::size_t>(kind)]; }

Counters count(const Problem& problem, const Schedule& schedule) {
  Table<TensorId, Index> copies(problem.tensors.size());
  Table<TensorId, Index> reads(problem.tensors.size());  // of the latest copy
  Table<TensorId, bool> checkpoint(problem.tensors.size());
  Counters counters{.recomputations =
                        std::ssize(schedule) - static_cast<Index>(problem.ops.size())};
  for (const OpId id : schedule) {
    const Problem::Op& op = problem.ops[id];
    const bool repeat = copies[op.outputs.at(0)] > 0;
    for (const TensorId input : op.inputs) {
      if (copies[input] > 1 && reads[input]++ > 0) ++counters.cache_hits;
      if (repeat && copies[input] == 1 && problem.tensors[input].kind == TensorKind::Activation &&
          !std::exchange(checkpoint[input], true))
        ++counters.checkpoints;
    }
    for (const TensorId output : op.outputs) {
      ++copies[output];
      reads[output] = 0;
    }
  }
  return counters;
}

}  // namespace

Statistics statistics_of(const Problem& problem, const Schedule& schedule,
                         const Lifetimes& lifetimes) {
  Statistics statistics{.counters = count(problem, schedule)};
  ByKind live{};
  for (const TensorId id : problem.tensors.ids()) {
    const Problem::Tensor& tensor = problem.tensors[id];
    if (tensor.replaces) continue;
    if (tensor.persistent && !lifetimes.offloading.slot_of(id))
      of_kind(live, tensor.kind) += tensor.bytes;
    ++statistics.tensors;
    statistics.total += tensor.bytes;
    if (!statistics.largest || tensor.bytes > problem.tensors[*statistics.largest].bytes)
      statistics.largest = id;
  }

  std::vector<ByKind> changes(schedule.size() + 2);
  for (std::size_t i = 0; i < lifetimes.buffers.size(); ++i) {
    const Buffer& buffer = lifetimes.buffers[i];
    of_kind(changes[buffer.lower], lifetimes.kinds[i]) += buffer.size;
    of_kind(changes[buffer.upper], lifetimes.kinds[i]) -= buffer.size;
  }
  for (const ByKind& change : changes) {
    std::ranges::transform(live, change, live.begin(), std::plus{});
    statistics.activation_peak =
        std::max(statistics.activation_peak, of_kind(live, TensorKind::Activation));
    if (const Bytes total = std::reduce(live.begin(), live.end()); total > statistics.peak) {
      statistics.peak = total;
      statistics.at_peak = live;
    }
  }
  return statistics;
}

}  // namespace snug
