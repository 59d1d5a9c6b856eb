// The order of a replay: segment by segment, and in each the micro-batches of a sweep.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

module snug.verify;

import :region;
import :replay;

namespace snug {

Replay::Replay(const Problem& problem, const Plan& plan, Inputs& inputs)
    : problem_(problem), plan_(plan), inputs_(inputs) {
  if (plan.homes.size() != problem.tensors.size()) refuse("is for another problem");
  check_segments();
  for (const TensorId id : problem.tensors.ids()) {
    const Problem::Tensor& tensor = problem.tensors[id];
    if (producer_[id] && (!tensor.persistent || tensor.replaces)) continue;
    const std::optional<Bytes> slot = plan.offloading.slot_of(id);
    if (slot ? !tensor.persistent : !plan.homes[id])
      refuse(std::format("gives {} no address", name(id)));
    const Range home = slot ? checked_slot(id, *slot) : checked(*plan.homes[id], tensor.bytes, id);
    // It passes through there between runs.
    if (slot) checked(plan.floor, std::min(tensor.bytes, staging_bytes), id);
    Region& region = slot ? tier_ : arena_;
    if (const auto other = region.first_tenant(home))
      refuse(std::format("puts {} over {}", name(id), name(other)));
    if (tensor.persistent && !slot && home.begin + home.size > plan.floor)
      refuse(std::format("puts {} above its floor", name(id)));
    region.settle(id, home.begin);
    latest_[id] = true;
  }
}

void Replay::check_segments() const {
  const Offloading& offloading = plan_.offloading;
  const std::vector<Index>& starts = offloading.segment_starts;
  if (!starts.empty() && (starts.front() < 1 || starts.back() >= std::ssize(plan_.steps) ||
                          std::ranges::adjacent_find(starts, std::greater_equal{}) != starts.end()))
    refuse("has its segments out of order");
  if (std::ranges::adjacent_find(offloading.tiled_steps, std::greater_equal{}, &TiledStep::step) !=
      offloading.tiled_steps.end())
    refuse("has its tiled steps out of order");
  if (offloading.sweep < 1 || offloading.micro_batch_bytes < 0 || offloading.source_bytes < 0 ||
      offloading.bytes < offloading.source_bytes ||
      offloading.micro_batch_bytes > offloading.disk_bytes() / offloading.sweep)
    refuse("puts its slots outside the tier");
  if (offloading.micro_batch_bytes % problem_.alignment != 0 ||
      offloading.source_bytes % problem_.alignment != 0)
    refuse("misaligns its slots");
  if (starts.empty() && (offloading.sweep > 1 || offloading.micro_batch_bytes > 0))
    refuse("has a sweep, but no segments");
}

void Replay::run(Occasion sweep, Index count) {
  for (Index index = 0; index < count && plan_.offloading.is_layer_major(); ++index)
    own_tiers_.emplace_back(problem_);
  for (const Segment& segment : plan_.offloading.segments(std::ssize(plan_.steps)))
    for (micro_batch_ = 0; micro_batch_ < count; ++micro_batch_) {
      occasion_ = sweep.within(micro_batch_, count);
      if (segment.lower == 0 && micro_batch_ > 0) place_inputs();
      run_segment(segment);
      end_micro_batch();
    }
  require_stored();
  for (const TensorId id : problem_.tensors.ids())
    if (problem_.tensors[id].result && !is_own(id) && (sweep.updates || latest_[id])) read(id);
}

bool Replay::is_own(TensorId id) const {
  return plan_.offloading.is_layer_major() && !problem_.tensors[id].persistent &&
         (!producer_[id] || problem_.ops[*producer_[id]].phase != Phase::Update);
}

void Replay::place_inputs() {
  for (const TensorId id : problem_.tensors.ids())
    if (is_own(id) && !producer_[id]) write(id, range_of(id, *plan_.homes[id]));
}

void Replay::run_segment(const Segment& segment) {
  started_ = segment.first_transfer;
  for (Index index = segment.lower; index < segment.upper; ++index) {
    transfer_before(index, segment);
    if (occasion_.updates || problem_.ops[plan_.steps[index].op].phase != Phase::Update)
      compute(index);
  }
  transfer_before(segment.upper, segment);
  place_ = Place::End;
  if (started_ < segment.transfer_end || !in_flight_.empty())
    refuse("comes before the end of a transfer");
}

void Replay::end_micro_batch() {
  for (const TensorId id : std::views::reverse(written_)) {
    const Problem::Tensor& tensor = problem_.tensors[id];
    if (tensor.result && is_own(id)) read(id);
    // The next micro-batch takes what this one has left for the earlier version.
    if (occasion_.is_last || !tensor.persistent || !tensor.replaces) continue;
    for (Region* region : {&arena_, &tier_}) region->rename(id, *tensor.replaces);
    latest_[*tensor.replaces] = std::exchange(latest_[id], false);
  }
  written_.clear();
  for (const TensorId id : arena_.tenants())
    if (is_own(id)) arena_.forget(id);
}

void Replay::refuse(const std::string& fault) const {
  switch (place_) {
    case Place::Plan:
      throw InvalidPlan("the plan " + fault);
    case Place::Step:
      throw InvalidPlan(std::format(R"(step {} ("{}") {})", step_,
                                    problem_.ops[plan_.steps[step_].op].name, fault));
    case Place::Transfer:
      throw InvalidPlan(std::format("transfer {} {}", started_, fault));
    default:
      throw InvalidPlan(std::format("the end of {} {}",
                                    plan_.offloading.is_layer_major() ? "a segment" : "the program",
                                    fault));
  }
}

std::string Replay::name(std::optional<TensorId> id) const {
  return id ? std::format(R"(tensor "{}")", problem_.tensors[*id].name) : "its scratch";
}

VerifiedPlan VerifiedPlan::verify(const Problem& problem, Plan plan) {
  Schedule order;
  for (const Plan::Step& step : plan.steps) order.push_back(step.op);
  verify_order(problem, order);

  Replay::Inputs inputs(plan.steps.size());
  // Each kind of sweep leaves out other transfers. In one of four, a middle follows a middle.
  for (const Index count : {1, 2, 4})
    for (const Occasion sweep : {Occasion{true, true, true}, Occasion{true, true, false},
                                 Occasion{true, false, true}, Occasion{false, true, true},
                                 Occasion{false, true, false}, Occasion{false, false, true}}) {
      if (count > 1 && !plan.offloading.is_layer_major()) break;
      Replay(problem, plan, inputs).run(sweep, count);
      if (plan.offloading.bytes == 0) break;
    }
  return {std::move(plan), std::move(inputs)};
}

}  // namespace snug
