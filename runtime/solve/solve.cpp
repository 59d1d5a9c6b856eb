module;
#include <boost/json.hpp>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.solve;

import snug.planner;

namespace snug {
namespace {

/// Of the seconds. The rest is for the other strategies, so that a fast machine needs no cutting
/// short.
constexpr double share_for_refining = 0.9;

const char* failure_of(const Solution& solution) {
  if (solution.proven_infeasible) return "it is proven that no schedule";
  return solution.out_of_time ? "time ran out, and no schedule was found that"
                              : "no schedule was found that";
}

Problem problem_of(const std::vector<config::Node>& nodes) {
  Problem problem;
  for (const config::Node& node : nodes) {
    const TensorId output = problem.tensors.add({.name = node.name, .bytes = node.size});
    Problem::Op op{.name = node.name, .outputs = {output}, .cost = node.cost};
    for (const std::size_t input : node.inputs) op.inputs.push_back(static_cast<TensorId>(input));
    problem.ops.add(std::move(op));
  }
  return problem;
}

}  // namespace

Solution solve_graph(const std::vector<config::Node>& nodes, const SolveOptions& options) {
  const Problem problem = problem_of(nodes);
  const Schedule listed = baseline(problem);
  const Bytes baseline_peak = peak_of(problem, listed);
  const Catalog catalog;

  const Deadline deadline = options.deadline.leaving_time_to_finish();
  const Outcome outcome = find_schedule(catalog, problem, options.budget,
                                        {.strategy = options.strategy,
                                         .effort = share_for_refining * options.effort,
                                         .workspace = gib,
                                         .deadline = deadline});
  Solution solution{.fits = outcome.fits,
                    .proven_infeasible = !outcome.fits && outcome.proven_infeasible,
                    .out_of_time = deadline.overdue(),
                    .budget = options.budget,
                    .strategy = outcome.choice.strategy,
                    .peak = outcome.choice.bytes,
                    .cost = outcome.choice.cost,
                    .baseline_peak = baseline_peak,
                    .baseline_cost = cost_of(problem, listed),
                    .warnings = outcome.warnings};
  for (const OpId op : outcome.choice.schedule) solution.schedule.push_back(problem.ops[op].name);
  return solution;
}

std::string to_text(const Solution& solution) {
  if (!solution.fits)
    return std::format("{} fits in {}; the lowest peak found is {}", failure_of(solution),
                       solution.budget, solution.peak);
  const double extra =
      solution.cost > solution.baseline_cost ? solution.cost / solution.baseline_cost - 1 : 0;
  return std::format("peak {} (baseline {}) for {:.2f}% extra cost, by {}", solution.peak,
                     solution.baseline_peak, 100 * extra, solution.strategy);
}

std::string to_json(const Solution& solution) {
  boost::json::object result{{"budget_bytes", solution.budget},
                             {"baseline_peak", solution.baseline_peak},
                             {"baseline_cost", solution.baseline_cost}};
  if (solution.fits)
    result.insert({{"strategy", solution.strategy},
                   {"peak", solution.peak},
                   {"cost", solution.cost},
                   {"schedule", boost::json::value_from(solution.schedule)}});
  else
    result.insert({{"error", to_text(solution)},
                   {"minimum_budget_bytes", solution.peak},
                   {"proven", solution.proven_infeasible}});
  return boost::json::serialize(result);
}

}  // namespace snug
