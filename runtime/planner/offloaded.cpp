// Strategies know nothing of the tier. Each is asked for schedules that recompute more or less, and
// the one that is fastest once its transfers are added wins.
module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import :candidates;
import :search;
import :selector;

namespace snug {
namespace {

/// What a plan's writes cost in wear, in seconds. Without it, plans would write every activation
/// that a disk can take beside the ops. Writes are free up to an allowance that no budget changes,
/// so within it plans are ranked by time alone, and more budget is not slower.
double wear_of(const Traffic& traffic, const Problem& problem, double least_cost,
               const Link& link) {
  constexpr double share_of_state = 1.5;
  constexpr double share_of_time = 1.0 / 16;
  constexpr double price = 8;  // of each further second of writing
  Bytes state = 0;
  for (const TensorId id : problem.tensors.ids())
    if (const Problem::Tensor& tensor = problem.tensors[id];
        tensor.replaces && tensor.persistent && tensor.kind != TensorKind::Gradient)
      state += tensor.bytes;
  const auto seconds = [&](Bytes bytes) {
    return static_cast<double>(bytes) / link.bytes_per_second;
  };
  const double allowance = std::max(share_of_state * seconds(state), share_of_time * least_cost);
  return price * std::max(seconds(traffic.written) - allowance, 0.0);
}

}  // namespace

Workload on_tier(Workload workload, const TierTerms& tier) {
  return {aligned_to(std::move(workload.problem), tier.alignment),
          workload.overhead + tier.overhead};
}

OffloadRequest offload_request(const PlanRequest& request, Index micro_batch, Bytes capacity) {
  return {.link = request.tier->link,
          .sharing = request.sharing,
          .capacity = capacity,
          .bytes_per_transfer = request.bytes_per_step / 4,
          .passes = divide_up(request.batch, micro_batch),
          .carries = request.tier->carries,
          .may_be_layer_major = request.tier->may_be_layer_major,
          .least_tile_bytes = request.tier->least_tile_bytes,
          .free_bytes = request.tier->free_bytes};
}

OffloadRequest PlanSelector::offload_request_for(const Choice& choice, Bytes outside) const {
  return offload_request(request_, choice.micro_batch,
                         goal_ == Goal::Smallest ? 0 : request_.budget - outside);
}

void PlanSelector::adopt(Choice& choice, const Problem& problem, Offload found, Bytes outside) {
  const double least_cost = candidates_.size(candidates_.micro_batches.back()).least_cost;
  choice.bytes = found.bytes + outside;
  choice.cost +=
      found.traffic.seconds + wear_of(found.traffic, problem, least_cost, request_.tier->link);
  choice.offload = std::move(found);
}

std::vector<Choice> PlanSelector::answers_for_tier(Index micro_batch, bool is_survey) {
  Problem problem = candidates_.take_workload(micro_batch).problem;
  for (const TensorId id : problem.tensors.ids())
    if (problem.tensors[id].kind == TensorKind::Gradient) problem.tensors[id].persistent = true;
  const Bytes plain = peak_of(problem, baseline(problem));
  std::vector<Bytes> sixteenths{32, 12, 10, 8, 6, 4, 3};
  if (is_survey) sixteenths = {32, 3};
  if (goal_ == Goal::Smallest) sixteenths = {32};

  std::vector<Choice> choices;
  const auto ask_for = [&](const Plugin& strategy, Bytes budget) {
    for (const Schedule& answer : answer_of(strategy, problem, {.budget = budget}).schedules)
      if (std::ranges::count(choices, answer, &Choice::answer) == 0)
        choices.push_back(
            {.micro_batch = micro_batch, .strategy = strategy.name, .answer = answer});
  };
  for (const Plugin* strategy : candidates_.fixed) ask_for(*strategy, plain);
  if (is_survey && !choices.empty()) return choices;
  for (const Plugin* strategy : candidates_.budgeted)
    for (const Bytes part : sixteenths) ask_for(*strategy, plain / 16 * part);
  if (request_.strategy)  // they are too slow to ask unless one is named
    for (const Plugin* strategy : candidates_.refining)
      ask_for(*strategy, plain / 16 * sixteenths.back());
  return choices;
}

void PlanSelector::try_offloaded(Index micro_batch, bool is_survey) {
  std::vector<Choice> choices = answers_for_tier(micro_batch, is_survey);
  const auto [problem, overhead] = on_tier(candidates_.take_workload(micro_batch), *request_.tier);
  std::optional<OffloadMethod> hint;
  for (Choice& choice : choices) {
    choice.schedule = request_.reorder ? updating_early(problem, choice.answer) : choice.answer;
    choice.cost = batch_cost(problem, choice.schedule, request_.batch, micro_batch);
    if (goal_ == Goal::Fastest && !is_faster(choice.cost)) continue;
    const Bytes outside = overhead + request_.bytes_per_step * std::ssize(choice.schedule);
    adopt(choice, problem,
          offload(problem, choice.schedule, offload_request_for(choice, outside), hint), outside);
    // The least arena hardly depends on the schedule, since all else can go to the tier.
    if (goal_ == Goal::Fastest && !hint && choice.bytes > request_.budget) return;
    if (goal_ == Goal::Fastest) hint = choice.offload->method;
    keep_if_better(std::move(choice));
  }
}

Choice PlanSelector::place_offloaded_best() {
  Choice choice = std::move(*best_);
  choice.offload.reset();
  const auto [problem, overhead] =
      on_tier(candidates_.take_workload(choice.micro_batch), *request_.tier);
  const Bytes outside = overhead + request_.bytes_per_step * std::ssize(choice.schedule);
  auto [found, plan] =
      place_offloaded(problem, choice.schedule, offload_request_for(choice, outside));
  choice.plan = std::move(plan);
  choice.cost = batch_cost(problem, choice.schedule, request_.batch, choice.micro_batch);
  adopt(choice, problem, std::move(found), outside);
  return choice;
}

Choice find_offloaded(const PlanRequest& request, Candidates& candidates) {
  const std::vector<Index>& sizes = candidates.micro_batches;
  PlanSelector smallest(request, candidates, PlanSelector::Goal::Smallest);
  for (const Index samples : std::set{sizes.front(), sizes.back()})
    smallest.try_offloaded(samples, /*is_survey=*/true);
  if (!smallest.best()) throw InputError("no checkpointing plugin gave a schedule");
  Choice fallback = smallest.place_offloaded_best();
  // The search must itself fit, and the arena whose space it borrows may be smaller than the graph.
  const Bytes spare = request.budget -
                      request.tier->search_bytes_per_op * candidates.size(fallback.micro_batch).ops;
  if (fallback.bytes > request.budget || spare < 0) return fallback;
  PlanRequest bounded = request;
  bounded.workspace = request.workspace.value_or(workspace_within(spare));

  // Large micro-batches move the weights less often, and small ones leave them room to stay.
  std::vector<std::pair<double, Index>> surveyed;
  for (auto size = sizes.rbegin(); size != sizes.rend();) {
    PlanSelector survey(bounded, candidates, PlanSelector::Goal::Fastest);
    survey.try_offloaded(*size, /*is_survey=*/true);
    if (survey.best()) surveyed.emplace_back(survey.best()->cost, *size);
    size = std::find_if(size + 1, sizes.rend(),
                        [&](Index samples) { return samples <= divide_up(*size, 2); });
  }
  std::ranges::sort(surveyed);
  PlanSelector fastest(bounded, candidates, PlanSelector::Goal::Fastest);
  for (std::size_t rank = 0; rank < std::min<std::size_t>(surveyed.size(), 2); ++rank)
    fastest.try_offloaded(surveyed[rank].second, /*is_survey=*/false);
  if (!fastest.best()) return fallback;
  Choice best = fastest.place_offloaded_best();
  return std::move(best.bytes <= request.budget && best.cost < fallback.cost ? best : fallback);
}

}  // namespace snug
