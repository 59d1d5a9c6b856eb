module;
#include <algorithm>
#include <array>
#include <boost/json.hpp>
#include <cstddef>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.cli;

namespace snug::cli {
namespace {

namespace json = boost::json;

json::object object_of(const Plugin& plugin) {
  json::array options;
  for (const PluginOption& option : plugin.options) {
    json::object entry{{"name", option.name}, {"type", option.type}, {"meaning", option.meaning}};
    boost::system::error_code ignored;
    if (option.default_json) entry["default"] = json::parse(*option.default_json, ignored);
    options.emplace_back(entry);
  }
  constexpr std::array kinds{"checkpointing", "accumulation", "optimizer"};
  return {{"name", plugin.name},
          {"kind", kinds.at(static_cast<std::size_t>(plugin.kind))},
          {"description", plugin.description},
          {"options", options},
          {"file", plugin.file.string()}};
}

void print(const Catalog& catalog, PluginKind kind, const char* heading) {
  show(std::format("{}\n", heading));
  for (const Plugin& plugin : catalog.plugins()) {
    if (plugin.kind != kind) continue;
    show(std::format("  {:<11} {}\n", plugin.name, plugin.description));
    if (kind == PluginKind::Optimizer)
      show(std::format("{:16}by default, lr is {} and weight_decay is {}\n", "",
                       plugin.defaults.learning_rate, plugin.defaults.weight_decay));
    for (const PluginOption& option : plugin.options)
      show(std::format("{:16}{} ({}, {}): {}\n", "", option.name, option.type,
                       option.default_json ? "default " + *option.default_json : "required",
                       option.meaning));
  }
}

int check(const Arguments& arguments) {
  const std::vector<CheckResult> results =
      check_plugin(*arguments.check, arguments.options, arguments.seconds.value_or(60));
  json::array checks;
  for (const auto& [name, passed, detail] : results) {
    checks.push_back(json::object{{"name", name}, {"passed", passed}, {"detail", detail}});
    if (!arguments.json)
      show(std::format("{:<6}{}{}{}\n", passed ? "ok" : "FAIL", name, detail.empty() ? "" : ": ",
                       detail));
  }
  const auto fault = std::ranges::find(results, false, &CheckResult::passed);
  json::object report{{"passed", fault == results.end()}, {"checks", checks}};
  if (fault != results.end()) report["error"] = fault->name + ": " + fault->detail;
  if (arguments.json) show(json::serialize(report) + '\n');
  if (fault == results.end()) return Done;
  return fail(arguments.check->string() + " does not conform", BadInput, false);
}

}  // namespace

int plugins(const Arguments& arguments) {
  if (arguments.check) return check(arguments);
  std::vector<std::filesystem::path> listed;
  if (!arguments.file.empty())
    listed = config::load_run(arguments.file, arguments.overrides).plugins;
  const Catalog catalog(listed);
  std::ranges::for_each(catalog.problems(), notice);
  if (arguments.json) {
    json::array found;
    for (const Plugin& plugin : catalog.plugins()) found.emplace_back(object_of(plugin));
    const json::object listing{{"plugins", found},
                               {"problems", json::value_from(catalog.problems())}};
    show(json::serialize(listing) + '\n');
  } else {
    print(catalog, PluginKind::Checkpointing, "Checkpointing strategies (checkpointing.strategy)");
    print(catalog, PluginKind::Accumulation, "Accumulation schedules (accumulation.schedule)");
    print(catalog, PluginKind::Optimizer, "Optimizers (optimizer.type)");
  }
  return Done;
}

}  // namespace snug::cli
