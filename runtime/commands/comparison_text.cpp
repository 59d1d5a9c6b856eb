// A comparison as a table for people, and as JSON.
module;
#include <algorithm>
#include <boost/json.hpp>
#include <cmath>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.commands;

namespace snug {
namespace {

namespace json = boost::json;

constexpr std::string_view columns = "{:>11}{:>15}{:>13}{:>12}";

std::string figures_of(const Alternative& row) {
  if (row.minimum) return "  does not fit; it needs " + format_bytes(*row.minimum);
  std::string text;
  if (row.fits())
    text = std::format(columns, format_bytes(row.peak),
                       std::format("{:.1f} %", 100 * row.extra_compute), row.micro_batch,
                       format_seconds(row.predicted_seconds));
  if (row.measured_seconds)
    text += std::format("{:>12}{:>15}", format_seconds(*row.measured_seconds),
                        format_bytes(*row.measured_peak));
  if (row.offloaded > 0) text += std::format("  {} on disk", format_bytes(row.offloaded));
  return row.error.empty() ? text : text + "  " + row.error.substr(0, row.error.find('\n'));
}

std::string heading(std::string_view lead, const std::vector<Alternative>& rows) {
  const bool measured = std::ranges::any_of(
      rows, [](const Alternative& row) { return row.measured_seconds.has_value(); });
  return std::format("  {:<24}", lead) +
         std::format(columns, "peak", "extra compute", "micro-batch", "predicted") +
         (measured ? std::format("{:>12}{:>15}\n", "measured", "measured peak") : "\n");
}

std::string change(double before, double after) {
  return std::format("{:.0f}% {}", 100 * std::abs(1 - after / before),
                     after <= before ? "shorter" : "longer");
}

std::string worth_of_more(const Comparison& comparison) {
  const auto at = [&](Bytes budget) {
    return *std::ranges::find(comparison.budgets, budget, &Alternative::budget);
  };
  const Alternative now = at(comparison.budget);
  if (now.minimum)
    return std::format("The run does not fit its budget; it needs {}.", format_bytes(*now.minimum));
  if (comparison.budget >= comparison.ample)
    return std::format("More memory would buy nothing: {} holds the fastest plan.",
                       format_bytes(comparison.ample));
  const Alternative then = at(std::min(comparison.budget + more_memory, comparison.ample));
  if (!now.fits() || !then.fits()) return "A plan failed, so the worth of more memory is unknown.";
  if (std::abs(1 - then.predicted_seconds / now.predicted_seconds) < 0.01)
    return std::format("Another {} would change a step's predicted time by less than 1%.",
                       format_bytes(then.budget - now.budget));
  std::string text = std::format("Another {} would make a step {} by prediction",
                                 format_bytes(then.budget - now.budget),
                                 change(now.predicted_seconds, then.predicted_seconds));
  if (now.measured_seconds && then.measured_seconds)
    text +=
        std::format(", and {} as measured", change(*now.measured_seconds, *then.measured_seconds));
  return text + (then.budget == comparison.ample ? "; any more would buy nothing." : ".");
}

std::string advice(const Comparison& comparison) {
  if (!comparison.pinned_micro_batch) return worth_of_more(comparison);
  return std::format("{} The run pins its micro-batch at {}.", worth_of_more(comparison),
                     *comparison.pinned_micro_batch);
}

json::array array_of(const std::vector<Alternative>& rows) {
  json::array array;
  for (const Alternative& row : rows) {
    json::object object{{"name", row.asked}, {"budget_bytes", row.budget}, {"fits", row.fits()}};
    if (row.fits())
      object.insert({{"strategy", row.strategy},
                     {"predicted_peak_bytes", row.peak},
                     {"offload_bytes", row.offloaded},
                     {"extra_compute", row.extra_compute},
                     {"micro_batch", row.micro_batch},
                     {"predicted_step_seconds", row.predicted_seconds}});
    if (row.minimum) object["minimum_budget_bytes"] = *row.minimum;
    if (row.measured_seconds) object["median_step_seconds"] = *row.measured_seconds;
    if (row.measured_peak) object["measured_peak_bytes"] = *row.measured_peak;
    if (!row.error.empty()) object["error"] = row.error;
    array.emplace_back(object);
  }
  return array;
}

}  // namespace

std::string to_text(const Comparison& comparison) {
  std::string text = std::format("Strategies, in {}\n", format_bytes(comparison.budget)) +
                     heading("strategy", comparison.strategies);
  for (const Alternative& row : comparison.strategies) {
    const bool chose = row.fits() && row.strategy != row.asked;
    text += std::format("  {:<24}{}\n", row.asked + (chose ? ": " + row.strategy : ""),
                        figures_of(row));
  }
  text += "Budgets; * is the run's own\n" + heading("    budget  strategy", comparison.budgets);
  for (const Alternative& row : comparison.budgets)
    text += std::format("{} {:>10}  {:<12}{}\n", row.budget == comparison.budget ? '*' : ' ',
                        format_bytes(row.budget), row.fits() ? row.strategy : "", figures_of(row));
  return text + advice(comparison) + '\n';
}

std::string to_json(const Comparison& comparison) {
  return json::serialize(json::object{{"budget_bytes", comparison.budget},
                                      {"ample_budget_bytes", comparison.ample},
                                      {"strategies", array_of(comparison.strategies)},
                                      {"budgets", array_of(comparison.budgets)},
                                      {"advice", advice(comparison)}});
}

}  // namespace snug
