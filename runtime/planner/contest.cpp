module;
#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import snug.pack;
import :contest;

namespace snug {
namespace {

constexpr int most_rounds = 3;

/// Where a switch makes buffers outlast their use, the most recomputing may not be the smallest.
std::vector<Bytes> milder_budgets(const PlanRequest& request, const Problem& problem) {
  const Sharing& sharing = request.sharing;
  if (sharing.reuse && sharing.early_release && sharing.late_allocation) return {};
  const Bytes plain = peak_of(lifetimes_of(problem, baseline(problem)).buffers);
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

Size::Size(const PlanRequest& request, Index samples)
    : micro_batch(samples),
      workload(request.workload(samples)),
      fixed(persistent_bytes(workload.problem) + workload.overhead),
      room(request.budget - fixed -
           request.bytes_per_step * static_cast<Index>(workload.problem.ops.size())),
      least_cost(batch_cost(workload.problem, baseline(workload.problem), request.batch, samples)) {
}

bool Contest::enter(const Plugin& strategy, const Size& size, const Deadline& deadline) {
  const Index changes_before = changes_of_lead_;
  const bool negotiates = goal_ == Goal::Fastest && strategy.uses_budget && request_.addresses;
  Bytes budget = goal_ == Goal::Smallest ? 0 : size.room;

  if (goal_ == Goal::Smallest && strategy.uses_budget)
    for (const Bytes milder : milder_budgets(request_, size.workload.problem))
      for (const Schedule& answer : answer_of(strategy, size, milder).schedules)
        judge(strategy, size, answer);

  // A strategy does not see reordering, packing or the switches, so its answer may need more or
  // less than it reckons. It is asked again with the difference.
  for (int round = 0; round < most_rounds; ++round) {
    std::optional<Bytes> slack;
    bool recomputes = false;
    for (const Schedule& answer : answer_of(strategy, size, budget, deadline).schedules) {
      const Bytes left = judge(strategy, size, answer);
      slack = std::max(slack.value_or(left), left);
      recomputes = recomputes || answer.size() > size.workload.problem.ops.size();
    }
    if (!negotiates || !slack) break;
    const bool overshot = *slack < 0 && -*slack < budget;
    const bool undershot = *slack > size.room / 50 && recomputes && !strategy.refines;
    if (!overshot && !undershot) break;
    budget += *slack;
  }
  return changes_of_lead_ > changes_before;
}

Answer Contest::answer_of(const Plugin& strategy, const Size& size, Bytes budget,
                          const Deadline& deadline) {
  if (failed_.contains(&strategy)) return {};
  const bool named = request_.strategy == strategy.name;
  const Bytes spare = goal_ == Goal::Smallest ? 0 : request_.budget;
  Question question{.options = named ? request_.options : "{}",
                    .budget = budget,
                    .workspace = request_.workspace.value_or(workspace_within(spare)),
                    .seed = request_.seed,
                    .effort = request_.effort,
                    .deadline = deadline};
  if (strategy.refines && leader_ && leader_->micro_batch == size.micro_batch)
    question.start = leader_->schedule;
  try {
    Answer answer = ask(strategy, size.workload.problem, question);
    for (const Schedule& schedule : answer.schedules) {
      try {
        verify_order(size.workload.problem, schedule);
      } catch (const InvalidPlan& fault) {
        throw InputError("the verifier refused the schedule of plugin \"" + strategy.name +
                         "\": " + fault.what());
      }
    }
    if (goal_ != Goal::Smallest) outcome_.proven_infeasible = answer.proven_infeasible;
    return answer;
  } catch (const OptionsRefused&) {
    if (named) throw;
    return {};
  } catch (const InputError& error) {
    if (named) throw;
    failed_.insert(&strategy);
    const std::string warning = std::string(error.what()) + "; planning without it";
    if (std::ranges::count(outcome_.warnings, warning) == 0) outcome_.warnings.push_back(warning);
    return {};
  }
}

Bytes Contest::judge(const Plugin& strategy, const Size& size, const Schedule& answer) {
  const Problem& problem = size.workload.problem;
  Choice choice{.micro_batch = size.micro_batch,
                .strategy = strategy.name,
                .answer = answer,
                .schedule = request_.reorder ? reordered(problem, answer) : answer,
                .cost = batch_cost(problem, answer, request_.batch, size.micro_batch)};
  const Bytes steps = request_.bytes_per_step * std::ssize(answer);
  choice.bytes = size.fixed + steps +
                 peak_of(lifetimes_of(problem, choice.schedule, request_.sharing).buffers);

  const bool by_size = goal_ == Goal::Smallest ||
                       (goal_ == Goal::Closest && (!leader_ || leader_->bytes > request_.budget));
  const auto leads = [&] {
    if (by_size) return !leader_ || choice.bytes < leader_->bytes;
    return choice.bytes <= request_.budget && choice.cost >= least_cost_ &&
           (!leader_ || costs_less(choice.cost, leader_->cost));
  };
  if (leads() && request_.addresses) {
    const Bytes outside = size.workload.overhead + steps;
    PackOptions options;
    if (goal_ == Goal::Fastest) options = {request_.budget - outside, packing_effort};
    choice.plan = place(problem, choice.schedule, request_.sharing, options);
    choice.bytes = choice.plan.arena_bytes + outside;
  }
  const Bytes slack = request_.budget - choice.bytes;
  if (leads()) {
    choice.workload = size.workload;
    leader_ = std::move(choice);
    ++changes_of_lead_;
  }
  return slack;
}

}  // namespace snug
