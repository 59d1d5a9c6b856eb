module;
#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import snug.pack;
import :candidates;
import :selector;

namespace snug {
namespace {

constexpr int most_rounds = 3;
/// The share of its cost that a heuristic may save by chance when it is given less memory.
constexpr double luck = 0.02;

/// Where a switch makes buffers outlast their use, the most recomputing may not be the smallest.
std::vector<Bytes> milder_budgets(const Sharing& sharing, const Problem& problem) {
  if (sharing.reuse && sharing.early_release && sharing.late_allocation) return {};
  const Bytes plain = peak_of(problem, baseline(problem));
  return {plain / 4, plain / 2, plain / 4 * 3, plain};
}

}  // namespace

double batch_cost(const Problem& problem, const Schedule& schedule, Index batch,
                  Index micro_batch) {
  const double passes = static_cast<double>(batch) / static_cast<double>(micro_batch);
  double cost = 0;
  for (const OpId op : schedule)
    cost += problem.ops[op].cost * (problem.ops[op].phase == Phase::Update ? 1 : passes);
  return cost;
}

Bytes workspace_within(Bytes budget) { return std::clamp(budget / 2, 2 * mib, 64 * mib); }

Bytes PlanSelector::workspace() const {
  return request_.workspace.value_or(
      workspace_within(goal_ == Goal::Smallest ? 0 : request_.budget));
}

bool PlanSelector::try_strategy(const Plugin& strategy, Index micro_batch,
                                const Deadline& deadline) {
  const Bytes room = request_.budget - candidates_.size(micro_batch).fixed;
  const Problem& problem = candidates_.workload(micro_batch).problem;
  bool improved = false;

  // A strategy does not see reordering, packing or the switches, so its answer may need more or
  // less than it reckons. This returns the difference, if asking again with it might gain anything.
  const auto try_budget = [&](Bytes budget) -> std::optional<Bytes> {
    Bytes slack = std::numeric_limits<Bytes>::min();
    bool recomputes = false;
    bool faster = false;
    for (const Schedule& answer :
         recall_or_ask(strategy, micro_batch, budget, deadline).schedules) {
      Choice choice = plan_in_memory(strategy, micro_batch, answer);
      slack = std::max(slack, request_.budget - choice.bytes);
      recomputes = recomputes || answer.size() > problem.ops.size();
      faster = faster || is_faster(choice.cost * (1 - luck));
      improved = keep_if_better(std::move(choice)) || improved;
    }
    const bool overshot = slack < 0 && slack > -budget && faster;
    const bool undershot = slack > room / 50 && recomputes && !strategy.refines;
    return overshot || undershot ? std::optional(slack) : std::nullopt;
  };

  if (goal_ == Goal::Smallest && strategy.uses_budget)
    for (const Bytes milder : milder_budgets(request_.sharing, problem)) try_budget(milder);
  const bool retries = goal_ == Goal::Fastest && strategy.uses_budget && request_.addresses;
  Bytes budget = goal_ == Goal::Smallest ? 0 : room;
  for (int round = 0; round < (retries ? most_rounds : 1); ++round) {
    const std::optional<Bytes> slack = try_budget(budget);
    if (!slack) break;
    budget += *slack;
  }
  return improved;
}

Answer PlanSelector::recall_or_ask(const Plugin& strategy, Index micro_batch, Bytes budget,
                                   const Deadline& deadline) {
  const std::pair key(&strategy, micro_batch);
  auto& known = candidates_.smallest_answers;
  if (const auto entry = known.find(key); entry != known.end() && goal_ != Goal::Smallest) {
    // Another workspace may get it a little lower, but not by half.
    const SmallestAnswer& smallest = entry->second;
    if (budget < smallest.peak / (smallest.workspace == workspace() ? 1 : 2))
      return smallest.answer;
  }

  const Problem& problem = candidates_.workload(micro_batch).problem;
  Question question{.budget = budget, .deadline = deadline};
  if (strategy.refines && best_ && best_->micro_batch == micro_batch)
    question.start = best_->schedule;
  Answer answer = answer_of(strategy, problem, std::move(question));
  if (!answer.fits && !strategy.refines && answer.schedules.size() == 1)
    known[key] = {answer, peak_of(problem, answer.schedules[0]), workspace()};
  return answer;
}

Answer PlanSelector::answer_of(const Plugin& strategy, const Problem& problem, Question question) {
  if (failed_.contains(&strategy)) return {};
  const bool named = request_.strategy == strategy.name;
  if (named) question.options = request_.options;
  question.workspace = workspace();
  question.seed = request_.seed;
  question.effort = request_.effort;
  try {
    Answer answer = ask(strategy, problem, question);
    for (const Schedule& schedule : answer.schedules) {
      try {
        verify_order(problem, schedule);
      } catch (const InvalidPlan& fault) {
        throw InputError("the verifier refused the schedule of plugin \"" + strategy.name +
                         "\": " + fault.what());
      }
    }
    if (goal_ != Goal::Smallest) candidates_.proven_infeasible = answer.proven_infeasible;
    return answer;
  } catch (const OptionsRefused&) {
    if (named) throw;
    return {};
  } catch (const InputError& error) {
    if (named) throw;
    failed_.insert(&strategy);
    const std::string warning = std::string(error.what()) + "; planning without it";
    std::vector<std::string>& warnings = candidates_.warnings;
    if (std::ranges::count(warnings, warning) == 0) warnings.push_back(warning);
    return {};
  }
}

/// Packing is slow, so only a choice that may be the best gets addresses.
Choice PlanSelector::plan_in_memory(const Plugin& strategy, Index micro_batch,
                                    const Schedule& answer) {
  const auto& [problem, overhead] = candidates_.workload(micro_batch);
  Choice choice{.micro_batch = micro_batch,
                .strategy = strategy.name,
                .answer = answer,
                .schedule = request_.reorder ? reordered(problem, answer) : answer,
                .cost = batch_cost(problem, answer, request_.batch, micro_batch)};
  const Bytes outside = overhead + request_.bytes_per_step * std::ssize(answer);
  choice.bytes = outside + candidates_.size(micro_batch).persistent +
                 peak_of(problem, choice.schedule, request_.sharing);
  if (request_.addresses && is_better(choice)) {
    PackOptions options;
    if (goal_ == Goal::Fastest) options = {request_.budget - outside, packing_effort};
    choice.plan = place(problem, choice.schedule, request_.sharing, options);
    choice.bytes = outside + choice.plan.arena_bytes;
  }
  return choice;
}

bool PlanSelector::is_better(const Choice& choice) const {
  const bool fits_yet = best_ && best_->bytes <= request_.budget;
  if (goal_ == Goal::Smallest || (goal_ == Goal::Closest && !fits_yet))
    return !best_ || choice.bytes < best_->bytes;
  return choice.bytes <= request_.budget && choice.cost >= least_cost_ && is_faster(choice.cost);
}

bool PlanSelector::keep_if_better(Choice choice) {
  if (!is_better(choice)) return false;
  best_ = std::move(choice);
  return true;
}

}  // namespace snug
