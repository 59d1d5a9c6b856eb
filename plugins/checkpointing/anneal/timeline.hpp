// A schedule that can be edited on trial, in time that depends on the edit alone.
#pragma once

#include "edit.hpp"
#include "graph.hpp"

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace anneal {

/// Each tensor has a list of its uses in order of time, and takes memory between two of them
/// exactly when the second is a read. So adding or removing a use changes one interval.
///
/// Any number of `insert` and `erase` calls make a trial, which `commit` or `roll_back` ends.
class Timeline {
 public:
  struct Use {
    std::uint32_t previous;
    std::uint32_t next;
    StepId step;
    Access access;
    bool rebuildable = false;  ///< it reads a tensor whose producer may run again
  };

  struct Step {
    Time time;
    OpId op = SNUG_NO_INDEX;
    std::uint32_t first_use = 0;
    Bytes footprint = 0;
    Bytes onward = 0;  ///< what the trial adds to the memory after it
    std::uint32_t use_count = 0;
    bool present = false;
    bool touched = false;
  };

  struct Work {
    std::uint64_t uses = 0;  ///< added, removed or described
    std::uint64_t hops = 0;  ///< along the lists
    std::uint64_t renumbered = 0;
  };

  /// These two stand before and after the schedule, and use every tensor.
  static constexpr StepId opening = 0;
  static constexpr StepId closing = 1;

  explicit Timeline(const Graph& graph);

  /// The settled steps, which a trial leaves as they are.
  std::uint32_t size() const { return static_cast<std::uint32_t>(order_.size() - 1); }
  StepId at(std::uint32_t index) const { return order_[index]; }
  Order order() const;

  const Step& step(StepId id) const { return steps_[id]; }
  const Op& op(StepId id) const { return graph_->ops[steps_[id].op]; }
  /// In the order of the op's operands.
  std::span<const Use> uses(StepId id) const {
    return {uses_.data() + steps_[id].first_use, steps_[id].use_count};
  }
  const Use& previous(const Use& use) const { return uses_[use.previous]; }
  const Use& next(const Use& use) const { return uses_[use.next]; }
  /// The use that gives `read` its copy.
  const Use& writer(const Use& read);
  Time time(const Use& use) const { return steps_[use.step].time; }
  bool read_later(const Use& use) const { return next(use).access == Access::Read; }
  std::uint32_t runs(OpId op) const { return runs_[op]; }
  bool repeated(StepId id) const { return runs(steps_[id].op) > 1; }

  StepId insert(OpId op, Time time);
  void erase(StepId id);
  void move(StepId id, Time time);
  /// Erases the repeats that this trial has left with no reader.
  void prune();

  bool valid() const { return broken_reads_ == 0; }
  std::size_t edited_steps() const { return journal_.size(); }
  /// The number of steps, were the trial kept.
  std::size_t trial_size() const { return present_; }
  double added_cost() const { return added_cost_; }
  /// What the trial does to memory. `commit` needs it, so call it when the trial is complete.
  const Edit& describe();
  void commit();
  void roll_back();

  Work work() const { return work_; }

 private:
  struct Entry {
    StepId step;
    bool inserted;
  };

  StepId allocate(OpId op);
  StepId insert(OpId op, Time time, StepId sibling);
  void link(std::uint32_t use);
  void unlink(std::uint32_t use);
  void account(const Use& use, std::uint32_t tensor, int sign);
  void touch(StepId id, Bytes onward);
  void set_present(StepId id, bool present);
  Bytes footprint(StepId id) const;
  void end_trial();

  const Graph* graph_;
  std::vector<Step> steps_;
  std::vector<Use> uses_;
  std::vector<StepId> order_{closing};
  std::vector<std::uint32_t> runs_;         ///< by op
  std::vector<std::vector<StepId>> spare_;  ///< by op

  std::vector<Entry> journal_;
  std::vector<StepId> touched_;
  std::vector<StepId> suspects_;  ///< steps that may have lost their last reader
  Edit edit_;
  std::vector<StepId> rewritten_;
  std::size_t present_ = 0;
  double added_cost_ = 0;
  int broken_reads_ = 0;
  Work work_;
};

}  // namespace anneal
