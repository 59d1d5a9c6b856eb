// The search for a schedule against the clock.
module;
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import :contest;
import :entrants;
import :search;

namespace snug {
namespace {

constexpr int tries_when_quick = 3;

}  // namespace

Outcome find_schedule(const Catalog& catalog, PlanRequest request, const Deadline& deadline) {
  const Entrants entrants(catalog, request);
  const Size size(request, entrants.sizes.back());
  Outcome outcome;
  Contest contest(request, Contest::Goal::Closest, outcome);
  std::optional<Choice>& leader = contest.leader();
  const auto fits = [&] { return leader && leader->bytes <= request.budget; };

  // Each but the last may take half of the time that is left, so that a slow one starves no other.
  const auto enter_in_turn = [&](const Strategies& strategies) {
    for (const Plugin* strategy : strategies) {
      if (leader && (deadline.passed() || (fits() && !leader->recomputes()))) return;
      contest.enter(*strategy, size, deadline.share(strategy == strategies.back() ? 1 : 0.5));
    }
  };
  Strategies all;
  for (const Strategies* group : {&entrants.fixed, &entrants.budgeted, &entrants.refining})
    all.insert(all.end(), group->begin(), group->end());
  const Deadline halfway = deadline.share(0.5);
  enter_in_turn(all);

  // While nothing fits, the refining strategies try other seeds. If a few tries take under half of
  // the time, time is not what they lack. Otherwise they go on to the deadline.
  const auto hopeful = [&](int tries) {
    return !entrants.refining.empty() && !outcome.proven_infeasible && !deadline.passed() &&
           (tries < tries_when_quick || halfway.overdue());
  };
  for (int tries = 1; !fits() && hopeful(tries); ++tries) {
    ++request.seed;
    enter_in_turn(entrants.refining);
  }

  outcome.choice = leader ? std::move(*leader) : find_smallest(request, entrants, outcome);
  outcome.fits = outcome.choice.bytes <= request.budget;
  if (request.strategy) outcome.choice.strategy = *request.strategy;
  return outcome;
}

}  // namespace snug
