#include "table.hpp"

#include <algorithm>
#include <limits>
#include <numeric>

namespace snug::optimal {
namespace {

/// Interpolation reads beyond the last level that is feasible.
constexpr std::size_t spare_levels = 1;

constexpr std::uint64_t fewest_levels = 64;
constexpr std::uint64_t finest_levels = 2048;

/// Work is counted in updates of one cell. A deeper chain is allowed more, in proportion.
constexpr std::uint64_t work_per_stage = 500'000;
/// What it takes to start on a row.
constexpr std::uint64_t work_per_choice = 48;

float between(const float* pair, float fraction) {
  return pair[0] + fraction * (pair[1] - pair[0]);
}

std::uint64_t common_unit(std::span<const Link> chain) {
  std::uint64_t unit = 0;
  for (const Link& link : chain.first(chain.size() - 1))
    unit = std::gcd(unit, std::gcd(link.input_bytes, link.saved_bytes));
  return std::max<std::uint64_t>(unit, 1);
}

/// The most that enclosing tasks can hold.
std::uint64_t most_held(std::span<const Link> chain, std::uint64_t budget) {
  std::uint64_t working = budget;
  std::uint64_t all = 0;
  for (const Link& link : chain) {
    working = std::min(working, link.backward_peak);
    all += std::max(link.input_bytes, link.saved_bytes);
  }
  return std::min(budget - working, all);
}

std::uint64_t exact_levels(std::span<const Link> chain, std::uint64_t budget) {
  return most_held(chain, budget) / common_unit(chain) + 1 + spare_levels;
}

std::uint64_t levels_within(std::uint64_t workspace, std::uint64_t work, std::uint64_t tasks,
                            std::uint64_t stages) {
  constexpr std::uint64_t bytes_per_task = sizeof(Task) + sizeof(std::uint64_t);
  const std::uint64_t row_bytes = std::max(workspace / tasks, bytes_per_task) - bytes_per_task;
  const std::uint64_t per_choice = work / (tasks * (stages / 3 + 1));
  return std::min(row_bytes / sizeof(float),
                  std::max(per_choice, work_per_choice) - work_per_choice);
}

}  // namespace

Resolution resolution_for(std::span<const Link> chain, std::uint64_t budget,
                          std::uint64_t workspace) {
  const std::uint64_t work = work_per_stage * chain.size();
  const std::uint64_t tasks = TaskIndex::size_for(chain);
  const std::uint64_t exact = exact_levels(chain, budget);
  const std::uint64_t bonus = 1 + chain.size() / 256;  // for long runs of equal stages
  if (exact <= levels_within(workspace, bonus * work, tasks, chain.size()))
    return {chain.size(), exact};
  if (const std::uint64_t levels = levels_within(workspace, work, tasks, chain.size());
      levels >= fewest_levels)
    return {chain.size(), std::min(levels, finest_levels)};

  const auto levels_for = [&](std::uint64_t groups) {
    return levels_within(workspace, work, groups * (groups + 1) / 2, groups);
  };
  std::size_t groups = 1;
  while (groups < chain.size() && levels_for(groups + 1) >= fewest_levels) ++groups;
  return {groups, std::clamp(levels_for(groups), fewest_levels, finest_levels)};
}

CostTable::CostTable(const Recurrence& recurrence, std::uint64_t budget, std::size_t most_levels)
    : recurrence_(recurrence), budget_(budget), unit_(common_unit(recurrence.chain())) {
  const std::uint64_t range = most_held(recurrence.chain(), budget);
  if (exact_levels(recurrence.chain(), budget) > most_levels)
    unit_ = range / (most_levels - spare_levels) + 1;
  width_ = range / unit_ + 1 + spare_levels;

  // Finite, so that a row which is multiplied by zero drops out.
  costs_.assign(recurrence.index().size() * width_, std::numeric_limits<float>::max());
  for (const Task task : recurrence.index().tasks())
    if (recurrence.least_bytes(task) <= budget) fill(task);
}

void CostTable::fill(Task task) {
  float* const best = &costs_[recurrence_.index()(task) * width_];
  if (task.first == task.last) {
    std::fill_n(best, width_, static_cast<float>(recurrence_.turn_cost(task)));
    return;
  }

  std::size_t filled = 0;
  recurrence_.for_each_choice(task, [&](const Choice& choice) {
    if (choice.least_bytes > budget_) return;
    const auto [shift, fraction] = position_of(choice.held_bytes);
    const std::size_t levels =
        std::min(position_of(budget_ - choice.least_bytes).level + 1, width_ - shift - 1);
    const auto cost = static_cast<float>(choice.cost);
    const float* const later = row({choice.next, task.last}) + shift;
    const float* const earlier = row({task.first, choice.next - 1});
    const float repeats = choice.saves ? 0 : 1;
    for (std::size_t i = 0; i < levels; ++i)
      best[i] = std::min(best[i], cost + between(later + i, fraction) + repeats * earlier[i]);
    filled = std::max(filled, levels);
  });
  // Beyond its last feasible level a task costs what it does with not a byte to spare.
  std::fill(best + filled, best + width_,
            best_choice(task, budget_ - recurrence_.least_bytes(task)).second);
}

std::pair<Choice, float> CostTable::best_choice(Task task, std::uint64_t held) const {
  const auto cost_at = [&](Task part, std::uint64_t bytes) {
    const auto [level, fraction] = position_of(bytes);
    return between(row(part) + level, fraction);
  };
  std::pair best(Choice{}, std::numeric_limits<float>::infinity());
  recurrence_.for_each_choice(task, [&](const Choice& choice) {
    if (held + choice.least_bytes > budget_) return;
    const float cost = static_cast<float>(choice.cost) +
                       cost_at({choice.next, task.last}, held + choice.held_bytes) +
                       (choice.saves ? 0 : cost_at({task.first, choice.next - 1}, held));
    if (best.first.next == 0 || cost < best.second) best = {choice, cost};
  });
  return best;
}

CostTable::Position CostTable::position_of(std::uint64_t bytes) const {
  if (bytes / unit_ > width_ - 2) return {width_ - 2, 1};
  return {bytes / unit_, static_cast<float>(bytes % unit_) / static_cast<float>(unit_)};
}

std::vector<Move> CostTable::cheapest_moves() const {
  struct Pending {
    Task task;
    std::uint64_t held;
    bool saved = false;  ///< only its backward pass is left
  };
  std::vector<Move> moves;
  std::vector<Pending> stack{{recurrence_.whole(), 0}};
  while (!stack.empty()) {
    const auto [task, held, saved] = stack.back();
    stack.pop_back();
    if (task.first == task.last) {
      if (!saved) moves.push_back({true, task.first});
      moves.push_back({false, task.first});
      continue;
    }
    const Choice choice = best_choice(task, held).first;
    for (std::uint32_t stage = task.first; stage < choice.next; ++stage)
      moves.push_back({true, stage});
    stack.push_back({{task.first, choice.next - 1}, held, choice.saves});
    stack.push_back({{choice.next, task.last}, held + choice.held_bytes});
  }
  return moves;
}

}  // namespace snug::optimal
