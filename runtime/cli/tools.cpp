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

import snug.deadline;
import snug.pack;
import snug.schedule;
import snug.textio;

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
  const double effort = arguments.seconds.value_or(capacity ? 8 : 3);
  const Deadline deadline = Deadline::after(effort);
  const std::string text = read_text(arguments.file, largest_buffer_file);
  BufferTable table;
  Bytes live = 0;  // the most at once
  const Packing packing = in_context(arguments.file, [&] {
    table = parse_buffer_table(text);
    live = peak_of(table.buffers);
    return snug::pack(table.buffers, {capacity, effort, deadline.leaving_time_to_finish()});
  });
  json::object result{{"height", packing.height}, {"lower_bound", live}};

  if (packing.status != Packing::Status::Fits) {
    const bool proven = packing.status == Packing::Status::Impossible;
    const std::string message =
        std::format("{} {}; the lowest packing found is {}, and {} are live at once",
                    proven ? "it is proven impossible to fit the buffers in"
                           : "none found: time ran out without a packing in",
                    *capacity, packing.height, live);
    result.insert(
        {{"error", message}, {"minimum_budget_bytes", packing.height}, {"proven", proven}});
    if (arguments.json) show(json::serialize(result) + '\n');
    return fail(message, DoesNotFit, false);
  }
  notice(std::format("height {}; {} are live at once", packing.height, live));
  if (!arguments.json) {
    Results().write(format_buffer_table(table, packing.offsets));
    return Done;
  }
  json::object& offsets = result["offsets"].emplace_object();
  offsets.reserve(table.ids.size());
  for (std::size_t i = 0; i < table.ids.size(); ++i) offsets[table.ids[i]] = packing.offsets[i];
  show(json::serialize(result) + '\n');
  return Done;
}

}  // namespace snug::cli
