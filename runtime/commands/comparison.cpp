module;
#include <algorithm>
#include <boost/json.hpp>
#include <cmath>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

module snug.commands;

import snug.charts;

namespace snug {
namespace {

namespace json = boost::json;

using Settings = std::vector<std::string>;

template <class T>
T value_at(const json::object& result, const char* key) {
  return json::value_to<T>(result.at(key));
}

class Trials {
 public:
  explicit Trials(const CompareOptions& options) : options_(options) {}

  /// With the run's own strategy and budget, where none is given.
  Alternative plan(const std::optional<std::string>& strategy, std::optional<Bytes> budget) const {
    Alternative row{.budget = budget.value_or(0)};
    const json::object result = result_of("plan", settings_for(strategy, budget));
    if (!result.contains("strategy")) {
      row.error = value_at<std::string>(result, "error");
      return row;
    }
    if (result.contains("error")) row.minimum = value_at<Bytes>(result, "minimum_budget_bytes");
    row.budget = value_at<Bytes>(result, "budget_bytes");
    row.strategy = value_at<std::string>(result, "strategy");
    // Packed weights take whatever a plan leaves, and would make all peaks alike.
    row.peak = value_at<Bytes>(result, "predicted_peak_bytes") -
               value_at<Bytes>(result.at("peak_bytes_by_kind").as_object(), "packed_weights");
    row.offloaded = value_at<Bytes>(result, "offload_bytes");
    row.extra_compute = value_at<double>(result, "extra_compute");
    row.batch = value_at<Index>(result, "batch");
    row.micro_batch = value_at<Index>(result, "micro_batch");
    row.predicted_seconds = value_at<double>(result, "predicted_step_seconds");
    return row;
  }

  Alternative tried(const std::string& asked, bool is_own, Bytes budget) {
    options_.trying({.asked = asked, .budget = budget});
    const auto strategy = is_own ? std::nullopt : std::optional(asked);
    Alternative row = plan(strategy, budget);
    row.asked = asked;
    if (options_.measure && row.fits()) measure(row, settings_for(strategy, budget));
    return row;
  }

 private:
  static Settings settings_for(const std::optional<std::string>& strategy,
                               std::optional<Bytes> budget) {
    Settings settings;
    if (budget) settings.push_back(std::format("memory.budget={}", *budget));
    if (strategy)
      settings.insert(settings.end(),
                      {"checkpointing.options=null",
                       "checkpointing.strategy=" + json::serialize(json::string(*strategy))});
    return settings;
  }

  /// Trains for about a second at the planned batch, and writes nothing. Equal plans share a time.
  void measure(Alternative& row, Settings settings) {
    if (row.peak > available_bytes()) {
      row.error = "not measured: that much memory is not free";
      return;
    }
    const auto updates = std::clamp(std::ceil(1 / row.predicted_seconds), 3.0, 1000.0);
    settings.insert(settings.end(),
                    {"output.dir=false", "data.validation=null", "accumulation=null",
                     std::format("accumulation.micro_batch={}", row.micro_batch),
                     std::format(R"(train={{"batch":{},"steps":{}}})", row.batch, updates)});
    const auto [known, is_new] =
        measured_.try_emplace({row.micro_batch, row.predicted_seconds, row.peak});
    if (is_new) known->second = result_of("train", settings);
    const json::object& result = known->second;
    if (result.contains("error")) {
      row.error = "not measured: " + value_at<std::string>(result, "error");
      return;
    }
    row.measured_seconds = value_at<double>(result, "median_step_seconds");
    row.measured_peak = value_at<Bytes>(result, "measured_peak_bytes");
  }

  json::object result_of(const char* command, const Settings& settings) const {
    std::vector<std::string> words{command, "--json"};
    for (const Settings* group : {&options_.overrides, &settings})
      for (const std::string& setting : *group) words.insert(words.end(), {"--set", setting});
    words.insert(words.end(), {"--", options_.file});
    try {
      boost::system::error_code damaged;
      const json::value result = json::parse(output_of_self(std::move(words)), damaged);
      if (result.is_object()) return result.as_object();
      return {{"error", "its process gave no result"}};
    } catch (const Error& error) {
      return {{"error", error.what()}};
    }
  }

  const CompareOptions& options_;
  std::map<std::tuple<Index, double, Bytes>, json::object> measured_;
};

/// Whole MiB, in steps of one ratio.
std::set<Bytes> sweep(Bytes least, Bytes ample) {
  constexpr int steps = 7;
  const double ratio = static_cast<double>(ample) / static_cast<double>(least);
  std::set<Bytes> budgets{least, ample};
  for (int step = 1; step < steps; ++step) {
    const double exact = static_cast<double>(least) * std::pow(ratio, 1.0 * step / steps);
    budgets.insert(std::clamp(align_up(static_cast<Bytes>(exact), mib), least, ample));
  }
  return budgets;
}

std::set<std::string> strategies_of(const config::Run& run) {
  const Catalog catalog(run.plugins);
  std::set<std::string> names;
  for (const Plugin& plugin : catalog.plugins())
    if (plugin.kind == PluginKind::Checkpointing) names.insert(plugin.name);
  return names;
}

}  // namespace

Comparison compare_run(const CompareOptions& options) {
  const config::Run run = config::load_run(options.file, options.overrides);
  if (!std::filesystem::is_regular_file(options.file))
    throw InputError(options.file.string() + " is not a regular file, so it cannot be read again");
  require_nothing_replaced(run, {.page = options.page});
  Trials trials(options);
  const auto required = [&](std::optional<Bytes> budget) {
    Alternative row = trials.plan(std::nullopt, budget);
    if (!row.error.empty()) throw InputError(row.error);
    return row;
  };
  const Bytes budget = run.memory.budget ? *run.memory.budget : required(std::nullopt).budget;
  const Bytes least = *required(0).minimum;
  const Bytes ample = std::max(ample_budget(required(Bytes{1} << 60).peak), least);
  std::optional<Page> page;
  if (options.page) page.emplace(*options.page, run.file.filename().string());

  Comparison comparison{budget, ample, run.accumulation.micro_batch};
  const std::string own = run.checkpointing.strategy.value_or("auto");
  comparison.strategies.push_back(trials.tried("auto", own == "auto", budget));
  for (const std::string& name : strategies_of(run))
    comparison.strategies.push_back(trials.tried(name, own == name, budget));

  std::set<Bytes> budgets(options.budgets.begin(), options.budgets.end());
  if (budgets.empty()) budgets = sweep(least, ample);
  budgets.insert({budget, std::max(std::min(budget + more_memory, ample), budget)});
  for (const Bytes each : budgets) comparison.budgets.push_back(trials.tried(own, true, each));

  if (page) {
    page->add("comparison", to_json(comparison));
    page->publish();
  }
  return comparison;
}

}  // namespace snug
