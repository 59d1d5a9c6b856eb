// What a strategy may recompute, and how to bring a dropped tensor back. Header-only.
// Experimental: it may change in any release.
#pragma once

#include <snug/checkpointing.hpp>
#include <snug/profile.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <span>
#include <vector>

namespace snug::sdk {

/// A graph schedule, as indices of ops.
using Order = std::vector<std::uint32_t>;

/// The graph view of a problem. What it says holds for schedules that run the ops for the first
/// time as they are listed, and that repeat an op only for the sake of a later read.
class Graph {
 public:
  explicit Graph(const Request& request)
      : ops_(request.ops()), tensors_(request.tensors()), facts_(tensors_.size()) {
    for (std::uint32_t id = op_count(); id-- > 0;) learn_from(id);
  }

  std::uint32_t op_count() const { return static_cast<std::uint32_t>(ops_.size()); }
  std::uint32_t tensor_count() const { return static_cast<std::uint32_t>(tensors_.size()); }
  const snug_op& op(std::uint32_t id) const { return *ops_[id]; }
  std::uint32_t producer(std::uint32_t tensor) const { return tensors_[tensor]->producer; }
  std::uint32_t replaces(std::uint32_t tensor) const { return tensors_[tensor]->replaces; }
  std::uint64_t bytes(std::uint32_t tensor) const { return transient_bytes(*tensors_[tensor]); }

  /// Whether it may be dropped, because its producer can run again whenever it is needed.
  bool rebuildable(std::uint32_t tensor) const { return facts_[tensor].rebuildable; }

  /// The last op that reads it, or else writes it; for a result, `op_count()`.
  std::uint32_t last_use(std::uint32_t tensor) const {
    return is_result(tensor) ? op_count() : facts_[tensor].last_use;
  }

  /// The last op that may need it, to read or to rebuild something else from.
  std::uint32_t last_need(std::uint32_t tensor) const {
    return std::max(last_use(tensor), facts_[tensor].last_rebuild);
  }

  Order baseline() const {
    Order order(op_count());
    std::iota(order.begin(), order.end(), 0);
    return order;
  }

  double baseline_cost() const { return baseline_cost_; }

  double cost(std::span<const std::uint32_t> order) const {
    double total = 0;
    for (const std::uint32_t id : order) total += op(id).cost;
    return total;
  }

  /// Whether a schedule repeats so much that nobody would trade the time for the memory.
  bool excessive(std::size_t steps, double cost) const {
    constexpr int most_times_the_baseline = 8;
    return steps > most_times_the_baseline * ops_.size() ||
           cost > most_times_the_baseline * baseline_cost_;
  }

  /// Appends op `id`, after the ops that rebuild its `missing` inputs, each of them once. What they
  /// write is then missing no more.
  void append_with_inputs(std::uint32_t id, std::vector<bool>& missing, Order& order) const {
    const std::size_t first = order.size();
    order.push_back(id);
    for (std::size_t next = first; next < order.size(); ++next)
      for (const std::uint32_t input : inputs(op(order[next]))) {
        if (!missing[input]) continue;
        order.push_back(producer(input));
        for (const std::uint32_t output : outputs(op(order.back()))) missing[output] = false;
      }
    std::ranges::sort(std::span(order).subspan(first));
  }

 private:
  struct Facts {
    std::uint32_t last_use = 0;
    std::uint32_t last_rebuild = 0;
    std::uint32_t replaced_by = SNUG_NO_INDEX;
    bool rebuildable = false;
  };

  bool is_result(std::uint32_t tensor) const {
    return (tensors_[tensor]->flags & SNUG_TENSOR_RESULT) != 0;
  }

  /// All later ops must have been learnt from.
  void learn_from(std::uint32_t id) {
    const snug_op& writer = op(id);
    baseline_cost_ += writer.cost;
    bool repeatable = writer.phase == SNUG_FORWARD && (writer.flags & SNUG_OP_ONCE) == 0;
    std::uint32_t needed_until = id;
    for (const std::uint32_t output : outputs(writer)) {
      const snug_tensor& tensor = *tensors_[output];
      facts_[output].last_use = std::max(facts_[output].last_use, id);
      if (tensor.replaces != SNUG_NO_INDEX) facts_[tensor.replaces].replaced_by = id;
      if (!is_result(output)) needed_until = std::max(needed_until, last_need(output));
      repeatable = repeatable && (tensor.flags & SNUG_TENSOR_PERSISTENT) == 0 &&
                   tensor.replaces == SNUG_NO_INDEX && facts_[output].replaced_by == SNUG_NO_INDEX;
    }
    for (const std::uint32_t input : inputs(writer)) {
      facts_[input].last_use = std::max(facts_[input].last_use, id);
      repeatable = repeatable && facts_[input].replaced_by >= needed_until;
    }
    if (!repeatable) return;
    for (const std::uint32_t output : outputs(writer))
      facts_[output].rebuildable = !is_result(output);
    for (const std::uint32_t input : inputs(writer))
      facts_[input].last_rebuild = std::max(facts_[input].last_rebuild, needed_until);
  }

  std::span<const snug_op* const> ops_;
  std::span<const snug_tensor* const> tensors_;
  std::vector<Facts> facts_;
  double baseline_cost_ = 0;
};

}  // namespace snug::sdk
