#include "search.hpp"

#include "moves.hpp"
#include "random.hpp"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <utility>

namespace anneal {
namespace {

using snug::sdk::Request;

/// A value that goes from `first` to `last` in equal ratios.
struct Ramp {
  double first;
  double last;

  double at(double progress) const { return first * std::pow(last / first, progress); }
};

// These are in units of a typical repeat's cost and a typical tensor's size, so that no scale of
// problem is special. The ramps run over one round.
constexpr Ramp temperature{0.4, 0.01};
constexpr double first_price = 0.002;
/// The price of excess rises by at most e to this power in a round...
constexpr double price_growth = 20;
/// ...and holds still when this share of the epochs meets the limit. Good schedules are found
/// mostly on the far side of the limit, where single edits do not block each other.
constexpr Ramp share_within_limit{0.01, 0.15};
/// A long spell within the limit must not sink the price beyond recovery.
constexpr Ramp least_price{0.0002, 0.02};
/// Until something fits, the limit lies this share below the lowest peak yet.
constexpr Ramp reach{0.5, 0.005};

/// Later rounds scale their temperature and price by a draw from this range.
constexpr Ramp heat{0.3, 3};
constexpr double most_rounds = 48;
constexpr int moves_per_epoch = 64;
/// A smaller share of the cost may be rounding.
constexpr double least_gain = 1e-9;

/// About the work after which a fresh round gains more than a longer one.
double work_for_a_round(double ops) { return 2e-4 * ops + 4e-6 * ops * ops; }

/// How far a round must have come by now, to have cooled when only `reserve` seconds are left. So a
/// slow processor gets a shorter round, and not one that stops while it is hot.
class RoundClock {
 public:
  RoundClock(const Request& request, double reserve)
      : request_(request), reserve_(reserve), seconds_(request.seconds_left() - reserve) {}

  double least_progress() const {
    if (std::isinf(seconds_)) return 0;
    const double left = request_.seconds_left() - reserve_;
    return left > 0 ? 1 - left / ((1 - slack) * seconds_) : 1;
  }

 private:
  /// A round may lag by this share, so that a brief stall does not change its result.
  static constexpr double slack = 0.1;

  Request request_;
  double reserve_;
  double seconds_;
};

class Search {
 public:
  Search(const Request& request, const Graph& graph, const Order& start, Bytes budget)
      : request_(request),
        poll_(request),
        graph_(graph),
        budget_(budget),
        longest_(State::longest_within(graph, clamped(request.raw().workspace_bytes))),
        random_(request.raw().seed),
        best_(State(graph, start, longest_).solution()) {}

  Solution run(double effort) && {
    if (fits() && best_.order.size() == graph_.ops.size()) return std::move(best_);
    const auto ops = static_cast<double>(graph_.ops.size());
    const double tidying = std::min(effort / 10, 2e-4 * ops);
    const double enough = work_for_a_round(ops);
    const double rounds = std::clamp(std::floor((effort - tidying) / enough), 1.0, most_rounds);
    const double work = std::min((effort - tidying) / rounds, 2 * enough);
    const double reserve = std::min(request_.seconds_left() / 10, tidying);
    for (int round = 0; round < rounds && work > 0 && !optimal(); ++round) {
      if (request_.seconds_left() <= reserve) break;
      anneal(work, typical_cost() * (round == 0 ? 1 : heat.at(random_.uniform())),
             RoundClock(request_, reserve));
    }
    if (!request_.out_of_time()) tidy(tidying);
    return std::move(best_);
  }

 private:
  bool fits() const { return best_.peak <= budget_; }
  bool optimal() const { return fits() && best_.extra_cost == 0; }
  double cost_to_beat() const { return best_.extra_cost * (1 - least_gain); }

  /// Of the repeats that the budget calls for. Until that is known, too hot does least harm.
  double typical_cost() const {
    if (!fits()) return 3 * graph_.mean_cost();
    return best_.extra_cost / static_cast<double>(best_.order.size() - graph_.ops.size());
  }

  /// Far below what can be met, the least excess is not the lowest peak. So the limit closes in.
  Bytes limit(double progress) const {
    const auto below = static_cast<Bytes>(reach.at(progress) * static_cast<double>(best_.peak));
    return std::max(budget_, best_.peak - below - 1);
  }

  void keep_if_best(State& state) {
    if (fits() && state.extra_cost() >= cost_to_beat()) return;
    const Bytes peak = std::max(state.peak(), budget_);
    const Bytes to_beat = std::max(best_.peak, budget_);
    if (peak < to_beat || (peak == to_beat && state.recount_extra_cost() < cost_to_beat()))
      best_ = state.solution();
  }

  /// One round from the best schedule. It minimises cost + price x excess, and steers the price.
  void anneal(double work, double cost_unit, const RoundClock& clock) {
    State state(graph_, best_.order, longest_);
    Moves moves(graph_, state.timeline(), state.profile(), random_);
    const double price_unit = cost_unit / graph_.mean_bytes();
    double price = first_price * price_unit;
    const double begun = state.work();
    for (double progress = 0; progress < 1 && !optimal();) {
      state.profile().set_limit(limit(progress));
      const bool met = run_epoch(state, moves, price, cost_unit * temperature.at(progress));
      const double push = met ? 1 - 1 / share_within_limit.at(progress) : 1;
      const double before = progress;
      progress = std::max((state.work() - begun) / work, clock.least_progress());
      // Where a round has few epochs, one of them must not undo all the others.
      price *= std::exp(std::clamp(price_growth * (progress - before) * push, -1.0, 1.0));
      price = std::max(price, least_price.at(progress) * price_unit);
    }
  }

  /// Whether the schedule was within the limit at any time.
  bool run_epoch(State& state, Moves& moves, double price, double warmth) {
    bool met = state.profile().excess() == 0;
    for (int move = 0; move < moves_per_epoch && !poll_.out_of_time(); ++move) {
      moves.propose();
      const double allowance = -warmth * std::log(random_.uniform());
      if (!state.settle(price, allowance) || state.profile().excess() > 0) continue;
      met = true;
      keep_if_best(state);
    }
    if (!fits()) keep_if_best(state);
    return met;
  }

  /// Heat leaves tensors waiting wherever there is room, which makes them hard to pack, and leaves
  /// the cheapest repeats behind. This undoes both, as far as the peak allows.
  void tidy(double work) {
    State state(graph_, best_.order, longest_);
    Timeline& timeline = state.timeline();
    Moves moves(graph_, timeline, state.profile(), random_);
    const Bytes allowed = std::max(budget_, best_.peak);
    state.profile().set_limit(allowed);
    const double end = state.work() + work;
    for (std::uint32_t turn = 0; state.work() < end && !poll_.out_of_time(); ++turn) {
      moves.shift();
      state.settle_greedily();
      if (const StepId step = timeline.at(turn % timeline.size()); timeline.repeated(step)) {
        timeline.erase(step);
        timeline.prune();
        state.settle_greedily();
      }
    }
    if (state.peak() <= allowed) best_ = state.solution();
  }

  Request request_;
  snug::sdk::DeadlinePoll poll_;
  const Graph& graph_;
  Bytes budget_;
  std::size_t longest_;
  Random random_;
  Solution best_;
};

}  // namespace

Solution search(const Request& request, const Graph& graph, const Order& start, Bytes budget) {
  return Search(request, graph, start, budget).run(request.raw().effort);
}

}  // namespace anneal
