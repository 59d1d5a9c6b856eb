#include "profile.hpp"

#include <algorithm>

namespace anneal {

Bytes Profile::peak() const { return std::ranges::max(memory_); }

void Profile::set_limit(Bytes limit) {
  if (limit == limit_) return;
  limit_ = limit;
  excess_ = excess_of(0, memory_.size() - 1, 0);
}

double Profile::excess_of(std::size_t lower, std::size_t upper, Bytes added) {
  visits_ += upper - lower;
  std::uint64_t sum = 0;
  for (std::size_t index = lower; index < upper; ++index) sum += over(memory_[index] + added);
  return static_cast<double>(sum);
}

double Profile::excess_after(const Edit& edit, double tolerated) {
  double untouched = excess_;  // of the steps that the sweep has not changed
  double touched = 0;
  sweep(
      edit,
      [&](std::uint32_t lower, std::uint32_t upper, Bytes added) {
        if (added == 0 || (added < 0 && untouched == 0)) return true;
        touched += excess_of(lower, upper, added);
        if (touched > tolerated) return false;
        if (untouched > 0) untouched -= excess_of(lower, upper, 0);
        return true;
      },
      [&](std::uint32_t index) { untouched -= static_cast<double>(over(memory_[index])); },
      [&](const Change& change, Bytes added) {
        touched += static_cast<double>(over(memory_[change.time.index()] + added));
      });
  return untouched + touched;
}

double Profile::growth(const Edit& edit) const {
  double sum = 0;
  sweep(
      edit,
      [&](std::uint32_t lower, std::uint32_t upper, Bytes added) {
        sum += static_cast<double>(added) * (upper - lower);
        return true;
      },
      [&](std::uint32_t index) { sum -= static_cast<double>(memory_[index]); },
      [&](const Change& change, Bytes added) {
        sum += static_cast<double>(memory_[change.time.index()] + added);
      });
  return sum;
}

void Profile::apply(const Edit& edit) {
  rewritten_.clear();
  sweep(
      edit,
      [&](std::uint32_t lower, std::uint32_t upper, Bytes added) {
        for (std::uint32_t index = lower; index < upper; ++index)
          rewritten_.push_back(memory_[index] + added);
        return true;
      },
      [](std::uint32_t) {},
      [&](const Change& change, Bytes added) {
        rewritten_.push_back(memory_[change.time.index()] + added);
      });

  const std::uint32_t lower = edit.front().time.index();
  const std::uint32_t upper = edit.back().time.next_index();
  if (excess_ > 0) excess_ -= excess_of(lower, upper, 0);
  splice(memory_, lower, upper, rewritten_);
  excess_ += excess_of(lower, lower + rewritten_.size(), 0);
}

std::uint32_t Profile::next_over(std::uint32_t index) {
  const auto first_over = [&](std::size_t lower, std::size_t upper) {
    const auto found = std::find_if(memory_.begin() + lower, memory_.begin() + upper,
                                    [limit = limit_](Bytes memory) { return memory > limit; });
    const auto at = static_cast<std::uint32_t>(found - memory_.begin());
    visits_ += at - lower;
    return at;
  };
  const std::size_t steps = memory_.size() - 1;
  const std::uint32_t later = first_over(index, steps);
  return later < steps ? later : first_over(0, index);
}

}  // namespace anneal
