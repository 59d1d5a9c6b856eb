module;
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <limits>
#include <map>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.executor;

namespace snug {
namespace {

/// One op's operands, side by side, and then its scratch and that of its threads.
struct Bench {
  std::vector<TensorView> views;
  Bytes operand_bytes = 0;
  Demand demand;
  std::string signature;  ///< the same for ops that take the same time

  Bench(const Graph& graph, OpId id, Index samples)
      : views(graph.views(id, samples)),
        demand(graph.demand(id, samples)),
        signature(graph.nodes()[id].op.traits().name) {
    for (const Graph::Fused& fused : graph.nodes()[id].epilogue)
      signature += '+' + fused.op.traits().name;
    for (const TensorView& view : views) {
      operand_bytes = checked_add(operand_bytes, align_up(view.bytes()));
      signature += traits_of(view.dtype).name + to_string(view.shape);
    }
  }

  Bytes first_thread_scratch() const { return operand_bytes + align_up(demand.scratch); }
};

double time_op(const Graph& graph, OpId id, Bench bench, Index samples,
               std::span<std::byte> space) {
  constexpr int runs = 3;
  const BoundNode kernel(graph, id);
  for (std::byte* next = space.data(); TensorView& view : bench.views)
    view.data = std::exchange(next, next + align_up(view.bytes()));
  std::ranges::fill(space.first(bench.operand_bytes), std::byte{0});
  const StepContext context{.samples = samples, .update = 0};  // no real one
  const Call call{graph.cpu(),
                  context,
                  std::span(bench.views).first(kernel.node().inputs.size()),
                  std::span(bench.views).last(kernel.node().outputs.size()),
                  space.subspan(bench.operand_bytes, bench.demand.scratch),
                  space.data() + bench.first_thread_scratch(),
                  align_up(bench.demand.thread_scratch)};

  double fastest = std::numeric_limits<double>::max();
  for (int run = 0; run < runs; ++run) {
    const double start = seconds_now();
    kernel.run(call);
    fastest = std::min(fastest, seconds_now() - start);
  }
  return fastest;
}

}  // namespace

double seconds_now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

Bytes timing_bytes(const Graph& graph, Index samples) {
  Bytes most = 0;
  for (const OpId id : graph.nodes().ids()) {
    const Bench bench(graph, id, samples);
    most = std::max(most, bench.first_thread_scratch() +
                              graph.cpu().threads * align_up(bench.demand.thread_scratch));
  }
  return most;
}

Table<OpId, double> time_ops(const Graph& graph, Index samples) {
  const Arena space(timing_bytes(graph, samples));
  std::map<std::string, double> known;
  Table<OpId, double> seconds;
  for (const OpId id : graph.nodes().ids()) {
    const Bench bench(graph, id, samples);
    const auto [entry, is_new] = known.try_emplace(bench.signature);
    if (is_new) entry->second = time_op(graph, id, bench, samples, space.bytes());
    seconds.add(entry->second);
  }
  return seconds;
}

}  // namespace snug
