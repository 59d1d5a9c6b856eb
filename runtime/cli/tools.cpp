module;
#include <boost/json.hpp>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <vector>

module snug.cli;

import snug.commands;
import :terminal;

namespace snug::cli {

namespace json = boost::json;

int solve(const Arguments& arguments) {
  SolveOptions options{.budget = parse_bytes(*arguments.size),
                       .effort = arguments.seconds.value_or(5)};
  if (arguments.strategy != "auto") options.strategy = arguments.strategy;
  const Solution solution = solve_graph(config::load_graph(arguments.file), options);
  for (const std::string& warning : solution.warnings) notice(warning);
  notice(to_text(solution));
  if (arguments.json)
    show(to_json(solution) + '\n');
  else if (solution.fits)
    for (Results names; const std::string& name : solution.schedule) names.write(name + '\n');
  return solution.fits ? Done : DoesNotFit;
}

int pack(const Arguments& arguments) {
  std::optional<Bytes> capacity;
  if (arguments.size) capacity = parse_bytes(*arguments.size);
  // Without a capacity the search seldom ends early, so it gets less time.
  const Placement placement =
      pack_buffers(arguments.file, capacity, arguments.seconds.value_or(capacity ? 8 : 3));
  json::object result{{"height", placement.height}, {"lower_bound", placement.lower_bound}};

  if (!placement.fits) {
    const std::string message =
        std::format("{} {}; the lowest packing found is {}, and {} are live at once",
                    placement.proven_impossible ? "it is proven impossible to fit the buffers in"
                                                : "none found: time ran out without a packing in",
                    *capacity, placement.height, placement.lower_bound);
    result.insert({{"error", message},
                   {"minimum_budget_bytes", placement.height},
                   {"proven", placement.proven_impossible}});
    if (arguments.json) show(json::serialize(result) + '\n');
    return fail(message, DoesNotFit, false);
  }
  notice(std::format("height {}; {} are live at once", placement.height, placement.lower_bound));
  if (!arguments.json) {
    Results().write(placement.table);
    return Done;
  }
  json::object& offsets = result["offsets"].emplace_object();
  offsets.reserve(placement.ids.size());
  for (std::size_t i = 0; i < placement.ids.size(); ++i)
    offsets[placement.ids[i]] = placement.offsets[i];
  show(json::serialize(result) + '\n');
  return Done;
}

}  // namespace snug::cli
