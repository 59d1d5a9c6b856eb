// A checkpointing strategy in C++: one function from a Request to a status. Header-only.
#pragma once

#include <snug/plugin.hpp>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <span>
#include <string_view>
#include <vector>

namespace snug::sdk {

inline std::span<const std::uint32_t> inputs(const snug_op& op) {
  return {op.inputs, op.input_count};
}
inline std::span<const std::uint32_t> outputs(const snug_op& op) {
  return {op.outputs, op.output_count};
}
inline std::span<const snug_in_place> in_place(const snug_op& op) {
  return {op.in_place, op.in_place_count};
}

/// A view of a snug_plan_request, whose fields plugin.h explains.
class Request {
 public:
  explicit Request(const snug_plan_request& raw) : raw_(&raw) {}

  std::span<const snug_tensor* const> tensors() const {
    return {raw_->problem->tensors, raw_->problem->tensor_count};
  }
  std::span<const snug_op* const> ops() const {
    return {raw_->problem->ops, raw_->problem->op_count};
  }
  std::span<const snug_layer* const> layers() const {
    return {raw_->problem->layers, raw_->problem->layer_count};
  }
  const snug_value& option(std::string_view name) const { return member(*raw_->options, name); }
  const snug_plan_request& raw() const { return *raw_; }

  /// Infinite if there is no deadline, or if the host is too old to set one.
  double seconds_left() const {
    return raw_->size > offsetof(snug_plan_request, seconds_left) && raw_->seconds_left
               ? raw_->seconds_left(raw_->host)
               : std::numeric_limits<double>::infinity();
  }
  bool out_of_time() const { return seconds_left() <= 0; }

  void keep_layers(std::span<const std::uint32_t> kept) const {
    raw_->keep_layers(raw_->host, kept.data(), kept.size());
  }

  /// Keeps layers 0, `every`, 2 x `every` and so on.
  void keep_every(std::uint64_t every) const {
    std::vector<std::uint32_t> kept;
    for (std::uint64_t layer = 0; layer < layers().size(); layer += every)
      kept.push_back(static_cast<std::uint32_t>(layer));
    keep_layers(kept);
  }

  void chain_schedule(std::span<const snug_action> actions) const {
    raw_->chain_schedule(raw_->host, actions.data(), actions.size());
  }

  void graph_schedule(std::span<const std::uint32_t> order) const {
    std::vector<snug_action> actions;
    actions.reserve(order.size());
    for (const std::uint32_t op : order) actions.push_back({SNUG_RUN_OP, op});
    raw_->graph_schedule(raw_->host, actions.data(), actions.size());
  }

 private:
  const snug_plan_request* raw_;
};

/// `out_of_time` for an inner loop: only one call in several reads the clock.
class DeadlinePoll {
 public:
  explicit DeadlinePoll(const Request& request) : request_(request) {}

  bool out_of_time() {
    if (!passed_ && calls_++ % calls_per_reading == 0) passed_ = request_.out_of_time();
    return passed_;
  }

 private:
  static constexpr std::uint32_t calls_per_reading = 16;

  Request request_;
  std::uint32_t calls_ = 0;
  bool passed_ = false;
};

template <snug_status (*Plan)(const Request&), std::uint32_t Flags = 0>
class Checkpointing : public detail::Description {
 public:
  Checkpointing(const char* name, const char* description,
                std::initializer_list<Option> options = {})
      : Description(name, description, options, &table) {}

 private:
  static snug_status plan(const snug_plan_request* request) noexcept {
    return detail::guarded(*request, [&] { return Plan(Request(*request)); });
  }

  static constexpr snug_checkpointing table{sizeof(snug_checkpointing), Flags, plan};
};

}  // namespace snug::sdk
