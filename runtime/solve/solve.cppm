// Scheduling a graph from any framework.
module;
#include <optional>
#include <string>
#include <vector>

export module snug.solve;

import snug.options;
import snug.core;
import snug.deadline;

export namespace snug {

struct SolveOptions {
  Bytes budget = 0;
  std::optional<std::string> strategy;  ///< none takes the best of all
  double effort = 0;                    ///< the seconds that it may take
  /// They count from when the options are made, so make those before reading the graph.
  Deadline deadline = Deadline::after(effort);
};

struct Solution {
  bool fits = false;  ///< if not, this is the schedule with the lowest peak found
  bool proven_infeasible = false;
  bool out_of_time = false;
  Bytes budget = 0;
  std::string strategy;
  std::vector<std::string> schedule;
  Bytes peak = 0;
  double cost = 0;
  Bytes baseline_peak = 0;
  double baseline_cost = 0;
  std::vector<std::string> warnings;  ///< about plugins that were passed over
};

/// The cheapest schedule found for any framework's graph; see docs/reference/solve-and-pack.md.
Solution solve_graph(const std::vector<config::Node>& nodes, const SolveOptions& options);
/// One sentence.
std::string to_text(const Solution& solution);
std::string to_json(const Solution& solution);

}  // namespace snug
