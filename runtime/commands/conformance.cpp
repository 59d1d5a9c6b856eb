module;
#include <algorithm>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.commands;

namespace snug {
namespace {

constexpr const char* folder_check = "has a folder to train in";

void run_suite(const std::filesystem::path& file, const std::string& options,
               const std::string& folder_name, const Checker& check) {
  std::optional<Catalog> catalog;
  const Plugin* plugin = nullptr;
  const bool loads = check("loads", [&] {
    if (std::filesystem::is_directory(file)) throw InputError(file.string() + " is a folder");
    catalog.emplace(std::span(&file, 1));
    plugin = &*std::ranges::find(catalog->plugins(), canonical(file), &Plugin::file);
    return '"' + plugin->name + "\": " + plugin->description;
  });
  if (!loads) return;
  check("has a name of its own", [&] {
    if (plugin->name.empty() || plugin->name == "auto")
      throw InputError("no config can pick a plugin that is named \"" + plugin->name + '"');
    catalog->find(plugin->kind, plugin->name);
    return "";
  });
  std::filesystem::path folder;
  const auto make_folder = [&] {
    folder = absolute(temporary_folder() / folder_name);
    if (!create_directory(folder)) throw Error(folder.string() + " exists");
    return folder.string();
  };
  if (plugin->kind == PluginKind::Checkpointing)
    check_strategy(*catalog, *plugin, options, check);
  else if (plugin->kind == PluginKind::Accumulation)
    check_schedule(*plugin, options, check);
  else if (check_pieces(*plugin, options, check) && check(folder_check, make_folder))
    check_training(*plugin, options, folder, check);
}

}  // namespace

std::vector<CheckResult> check_plugin(const std::filesystem::path& file, const std::string& options,
                                      double seconds) {
  const std::string folder_name = std::format("snug-check-{:x}", std::random_device{}());
  // A check sends its name as it starts, so that a crash has one; then "+" or "-", and its detail.
  const auto job = [&](const SendMessage& send) {
    run_suite(file, options, folder_name,
              [&](const std::string& name, const std::function<std::string()>& body) {
                send(name);
                try {
                  send("+" + body());
                  return true;
                } catch (const std::exception& error) {
                  send(std::string("-") + error.what());
                  return false;
                }
              });
  };
  const auto [messages, failure] = run_in_child(job, seconds);
  // The child may not have lived to do it.
  if (std::ranges::count(messages, folder_check) > 0) remove_all(temporary_folder() / folder_name);

  std::vector<CheckResult> results;
  for (std::size_t i = 0; i + 1 < messages.size(); i += 2)
    results.push_back({messages[i], messages[i + 1].starts_with('+'), messages[i + 1].substr(1)});
  if (failure)
    results.push_back(
        {messages.size() % 2 == 1 ? messages.back() : "finishes", false, "the plugin " + *failure});
  return results;
}

}  // namespace snug
