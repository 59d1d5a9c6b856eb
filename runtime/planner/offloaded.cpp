// Strategies know nothing of the tier. Each is asked for schedules that recompute more or less, and
// the one that is fastest once its transfers are added wins.
module;
#include <algorithm>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import :contest;
import :entrants;
import :search;

namespace snug {
namespace {

/// Distinct schedules, each with the first strategy that gave it. A strategy's budget is `parts` of
/// the activations' plain peak, in sixteenths.
std::vector<std::pair<std::string, Schedule>> answers_for(Contest& contest,
                                                          const Entrants& entrants, Size size,
                                                          const std::vector<Bytes>& parts) {
  Problem& problem = size.workload.problem;
  for (const TensorId id : problem.tensors.ids())
    if (problem.tensors[id].kind == TensorKind::Gradient) problem.tensors[id].persistent = true;
  const Bytes plain = peak_of(lifetimes_of(problem, baseline(problem)).buffers);

  std::vector<std::pair<std::string, Schedule>> answers;
  std::set<Schedule> seen;
  const auto ask_for = [&](const Plugin& strategy, Bytes budget) {
    for (const Schedule& answer : contest.answer_of(strategy, size, budget).schedules)
      if (seen.insert(answer).second) answers.emplace_back(strategy.name, answer);
  };
  for (const Plugin* strategy : entrants.fixed) ask_for(*strategy, plain);
  for (const Plugin* strategy : entrants.budgeted)
    for (const Bytes part : parts) ask_for(*strategy, plain / 16 * part);
  if (contest.request().strategy)  // they are too slow to ask unless one is named
    for (const Plugin* strategy : entrants.refining) ask_for(*strategy, plain / 16 * parts.back());
  return answers;
}

/// Keeps the best choice, which has no addresses until it is known to be the best.
class Selection {
 public:
  Selection(const PlanRequest& request, const Entrants& entrants, Contest::Goal goal,
            Outcome& outcome)
      : request_(request),
        entrants_(entrants),
        smallest_(goal == Contest::Goal::Smallest),
        contest_(request, goal, outcome) {}

  /// Returns whether a schedule for this micro-batch took the lead.
  bool enter(Index samples) {
    const Size size(request_, samples);
    const Workload workload{aligned_to(size.workload.problem, request_.tier->alignment),
                            size.workload.overhead + request_.tier->overhead};
    const auto parts = smallest_ ? std::vector<Bytes>{32} : std::vector<Bytes>{32, 12, 10, 8, 6, 3};
    bool leads = false;
    for (const auto& [strategy, answer] : answers_for(contest_, entrants_, size, parts))
      leads = judge({.micro_batch = samples,
                     .strategy = strategy,
                     .workload = workload,
                     .answer = answer}) ||
              leads;
    return leads;
  }

  bool has_leader() const { return leader_.has_value(); }

  Choice placed_leader() {
    Choice choice = std::move(*leader_);
    auto [found, plan] =
        place_offloaded(choice.workload.problem, choice.schedule, request_for(choice));
    choice.plan = std::move(plan);
    adopt(choice, std::move(found));
    return choice;
  }

 private:
  Bytes outside(const Choice& choice) const {
    return choice.workload.overhead + request_.bytes_per_step * std::ssize(choice.schedule);
  }

  OffloadRequest request_for(const Choice& choice) const {
    return offload_request(request_, choice.micro_batch,
                           smallest_ ? 0 : request_.budget - outside(choice));
  }

  double compute_cost(const Choice& choice) const {
    return batch_cost(choice.workload.problem, choice.schedule, request_.batch, choice.micro_batch);
  }

  void adopt(Choice& choice, Offload found) const {
    choice.bytes = found.bytes + outside(choice);
    choice.cost = compute_cost(choice) + found.traffic.seconds;
    choice.offload = std::move(found);
  }

  bool judge(Choice choice) {
    const Problem& problem = choice.workload.problem;
    choice.schedule = request_.reorder ? updating_early(problem, choice.answer) : choice.answer;
    if (!smallest_ && leader_ && compute_cost(choice) >= leader_->cost) return false;
    adopt(choice, offload(problem, choice.schedule, request_for(choice)));
    const bool leads = smallest_ ? !leader_ || choice.bytes < leader_->bytes
                                 : choice.bytes <= request_.budget &&
                                       (!leader_ || costs_less(choice.cost, leader_->cost));
    if (leads) leader_ = std::move(choice);
    return leads;
  }

  const PlanRequest& request_;
  const Entrants& entrants_;
  bool smallest_;
  Contest contest_;
  std::optional<Choice> leader_;
};

}  // namespace

OffloadRequest offload_request(const PlanRequest& request, Index micro_batch, Bytes capacity) {
  return {.link = request.tier->link,
          .sharing = request.sharing,
          .capacity = capacity,
          .bytes_per_transfer = request.bytes_per_step / 4,
          .passes = divide_up(request.batch, micro_batch),
          .carries = request.tier->carries};
}

Choice find_offloaded(const PlanRequest& request, const Entrants& entrants, Outcome& outcome) {
  Selection smallest(request, entrants, Contest::Goal::Smallest, outcome);
  for (const Index samples : std::set{entrants.sizes.front(), entrants.sizes.back()})
    smallest.enter(samples);
  if (!smallest.has_leader()) throw InputError("no checkpointing plugin gave a schedule");
  Choice fallback = smallest.placed_leader();
  // The search must itself fit, and the arena whose space it borrows may be smaller than the graph.
  const Bytes spare = request.budget - request.tier->search_bytes_per_op *
                                           static_cast<Index>(fallback.workload.problem.ops.size());
  if (fallback.bytes > request.budget || spare < 0) return fallback;
  PlanRequest bounded = request;
  bounded.workspace = request.workspace.value_or(workspace_within(spare));

  // Every micro-batch moves the weights again, so the search starts from the largest.
  Selection fastest(bounded, entrants, Contest::Goal::Fastest, outcome);
  for (auto size = entrants.sizes.rbegin(); size != entrants.sizes.rend();) {
    if (!fastest.enter(*size) && fastest.has_leader()) break;
    size = std::find_if(size + 1, entrants.sizes.rend(),
                        [&](Index samples) { return samples <= divide_up(*size, 2); });
  }
  if (!fastest.has_leader()) return fallback;
  Choice best = fastest.placed_leader();
  return best.bytes <= request.budget && best.cost < fallback.cost ? best : fallback;
}

}  // namespace snug
