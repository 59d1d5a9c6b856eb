// The memory that a graph schedule takes, counted as the host counts it. Header-only.
// Experimental: it may change in any release.
#pragma once

#include <snug/checkpointing.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace snug::sdk {

/// What a tensor counts against the budget.
inline std::uint64_t transient_bytes(const snug_tensor& tensor) {
  return (tensor.flags & SNUG_TENSOR_PERSISTENT) != 0 ? 0 : tensor.bytes;
}

/// Whether `op` stays correct when its output at position `output` is written over `tensor`.
inline bool may_overwrite(const snug_op& op, std::uint32_t output, std::uint32_t tensor) {
  for (std::uint32_t input = 0; input < op.input_count; ++input) {
    const auto allows = [&](snug_in_place p) { return p.output == output && p.input == input; };
    if (op.inputs[input] == tensor && std::ranges::none_of(in_place(op), allows)) return false;
  }
  return true;
}

inline std::uint64_t highest(std::span<const std::uint64_t> profile) {
  return profile.empty() ? 0 : std::ranges::max(profile);
}

/// Finds the bytes in use at each step of a schedule, in time linear in its length.
class Profiler {
 public:
  explicit Profiler(const Request& request) : request_(request), live_(request.tensors().size()) {
    std::vector<bool> read(live_.size());
    for (const snug_op* op : request.ops())
      for (const std::uint32_t input : inputs(*op)) read[input] = true;
    for (std::uint32_t id = 0; id < live_.size(); ++id) {
      const snug_tensor& tensor = *request.tensors()[id];
      bytes_.push_back(transient_bytes(tensor));
      if ((tensor.flags & SNUG_TENSOR_RESULT) != 0)
        results_.push_back(id);
      else if (tensor.producer == SNUG_NO_INDEX && !read[id])
        unread_bytes_ += bytes_[id];
    }
  }

  /// Leaves a tensor out of every later count.
  void ignore(std::uint32_t tensor) { bytes_[tensor] = 0; }

  /// Of a whole, valid schedule.
  std::vector<std::uint64_t> profile(std::span<const std::uint32_t> order) {
    std::vector<std::uint64_t> memory = profile(order, results_);
    if (!memory.empty()) memory.front() += unread_bytes_;
    return memory;
  }

  /// Of part of a schedule, after which only `kept` is needed. What it needs and does not write is
  /// there from its start.
  std::vector<std::uint64_t> profile(std::span<const std::uint32_t> order,
                                     std::span<const std::uint32_t> kept) {
    ++sweep_;
    live_bytes_ = 0;
    for (const std::uint32_t tensor : kept) revive(tensor);
    std::vector<std::uint64_t> memory(order.size());
    for (std::size_t step = order.size(); step-- > 0;)
      memory[step] = step_back(*request_.ops()[order[step]]);
    return memory;
  }

 private:
  bool revive(std::uint32_t tensor) {
    if (bytes_[tensor] == 0 || live_[tensor] == sweep_) return false;
    live_[tensor] = sweep_;
    live_bytes_ += bytes_[tensor];
    return true;
  }

  /// Turns what is live after `op` into what is live before it. Returns the bytes during it.
  std::uint64_t step_back(const snug_op& op) {
    for (const std::uint32_t output : outputs(op)) {
      if (live_[output] == sweep_) live_bytes_ -= bytes_[output];
      live_[output] = 0;
    }
    dying_.clear();
    for (const std::uint32_t input : inputs(op))
      if (revive(input)) dying_.push_back(input);
    std::uint64_t bytes = live_bytes_ + op.scratch_bytes;
    for (std::uint32_t output = 0; output < op.output_count; ++output)
      if (bytes_[op.outputs[output]] > 0 && !take_over(op, output))
        bytes += bytes_[op.outputs[output]];
    return bytes;
  }

  /// Gives an output the space of a dying input, if it may have one.
  bool take_over(const snug_op& op, std::uint32_t output) {
    const snug_tensor& tensor = *request_.tensors()[op.outputs[output]];
    if (tensor.replaces != SNUG_NO_INDEX) return std::erase(dying_, tensor.replaces) > 0;
    return std::ranges::any_of(in_place(op), [&](snug_in_place pair) {
      const std::uint32_t input = op.inputs[pair.input];
      return pair.output == output && bytes_[input] == tensor.bytes &&
             may_overwrite(op, output, input) && std::erase(dying_, input) > 0;
    });
  }

  Request request_;
  std::vector<std::uint64_t> bytes_;
  std::vector<std::uint32_t> results_;
  std::uint64_t unread_bytes_ = 0;  ///< of inputs that are gone after the first step

  std::uint32_t sweep_ = 0;
  std::vector<std::uint32_t> live_;  ///< holds `sweep_` for a live tensor, so it needs no clearing
  std::uint64_t live_bytes_ = 0;
  std::vector<std::uint32_t> dying_;
};

}  // namespace snug::sdk
