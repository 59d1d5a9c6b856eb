// The independent check of a plan. It replays the plan against a model of memory, and uses none
// of the code that finds lifetimes or addresses.
module;
#include <cstddef>
#include <span>
#include <utility>
#include <vector>

export module snug.verify;

import snug.schedule;

export namespace snug {

/// The verifier's refusal, which names the step and the tensor or op at fault.
class InvalidPlan : public InputError {
 public:
  using InputError::InputError;
};

/// Checks the order alone: every op runs, no side effect runs twice, and each input has been
/// computed and not yet replaced by a later version.
void verify_order(const Problem& problem, const Schedule& schedule);

/// A plan that passed. Only `verify` makes one, and the executor accepts nothing else.
class VerifiedPlan {
 public:
  /// Checks the order, then that every address is aligned and inside the arena, and that no write
  /// destroys what a later step, a later program or the reader of a result needs. With
  /// transfers it does so for every kind of sweep, and checks that no op races with one.
  static VerifiedPlan verify(const Problem& problem, Plan plan);

  const Plan& plan() const { return plan_; }
  /// Where the replay found the inputs of a step, or -1 for one that it streams.
  std::span<const Bytes> inputs(std::size_t step) const { return inputs_[step]; }

 private:
  VerifiedPlan(Plan plan, std::vector<std::vector<Bytes>> inputs)
      : plan_(std::move(plan)), inputs_(std::move(inputs)) {}

  Plan plan_;
  std::vector<std::vector<Bytes>> inputs_;
};

}  // namespace snug
