module;
#include <link.h>
#include <snug/plugin.h>

#include <algorithm>
#include <array>
#include <boost/dll/shared_library.hpp>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <format>
#include <fstream>
#include <memory>
#include <span>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module snug.plugins;

import :abi;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// Whether the file is a library that lacks part of what it says to load. Loading one would end the
/// process with SIGBUS.
bool is_cut_short(const fs::path& file) {
  std::ifstream stream(file, std::ios::binary);
  const auto read = [&](auto& record, std::streamoff at) {
    return stream.seekg(at).read(reinterpret_cast<char*>(&record), sizeof record).good();
  };
  ElfW(Ehdr) header{};
  // The loader itself refuses what is no library for this machine.
  if (!read(header, 0) || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
      header.e_phentsize != sizeof(ElfW(Phdr)))
    return false;
  const auto size = fs::file_size(file);
  for (ElfW(Half) index = 0; index < header.e_phnum; ++index) {
    ElfW(Phdr) segment{};
    if (!read(segment, static_cast<std::streamoff>(header.e_phoff + index * sizeof segment)) ||
        segment.p_offset + segment.p_filesz > size)
      return true;
  }
  return false;
}

template <class Struct>
bool is_whole(const Struct* given) {
  return given && given->size >= sizeof(Struct);
}

bool is_complete(const snug_optimizer* calls) {
  const auto is_rate = [](double value) { return value >= 0 && std::isfinite(value); };
  return is_whole(calls) && calls->create != nullptr && calls->destroy != nullptr &&
         calls->lay_out != nullptr && calls->update != nullptr && is_rate(calls->learning_rate) &&
         is_rate(calls->fine_tuning_rate) && is_rate(calls->weight_decay);
}

bool is_complete(const snug_plugin& plugin) {
  if (plugin.size < offsetof(snug_plugin, optimizer) || !plugin.name || !plugin.description)
    return false;
  if (plugin.option_count > 0 && !plugin.options) return false;
  for (const snug_option* option : std::span(plugin.options, plugin.option_count))
    if (!is_whole(option) || option->name == nullptr || option->meaning == nullptr ||
        type_name(option->type).empty())
      return false;
  if (plugin.kind == SNUG_OPTIMIZER) return is_whole(&plugin) && is_complete(plugin.optimizer);
  if (plugin.kind == SNUG_CHECKPOINTING)
    return is_whole(plugin.checkpointing) && plugin.checkpointing->plan != nullptr;
  const snug_accumulation* calls = plugin.accumulation;
  return plugin.kind == SNUG_ACCUMULATION && is_whole(calls) && calls->create != nullptr &&
         calls->destroy != nullptr && calls->largest_batch != nullptr &&
         calls->next_batch != nullptr && (calls->save == nullptr) == (calls->restore == nullptr);
}

using Library = std::shared_ptr<boost::dll::shared_library>;

InputError fault(const fs::path& file, const std::string& what) {
  return InputError(std::format("{} {}", file.string(), what));
}

Library open_library(const fs::path& file) {
  if (is_cut_short(file)) throw fault(file, "cannot be loaded: the file is cut short");
  const auto library = std::make_shared<boost::dll::shared_library>();
  try {
    library->load(file, boost::dll::load_mode::rtld_now);
  } catch (const std::system_error& error) {
    throw fault(file, std::format("cannot be loaded: {}", error.what()));
  }
  return library;
}

/// The entry for that instruction set, or else the nearest below it.
std::shared_ptr<const snug_plugin> open_entry(const fs::path& file, Isa isa) {
  const Library library = open_library(file);
  constexpr std::array names{"snug_plugin_entry", "snug_plugin_entry_avx2",
                             "snug_plugin_entry_avx512"};
  if (!library->has(names[0])) throw fault(file, "is no plugin: it lacks snug_plugin_entry");
  auto index = static_cast<std::size_t>(isa);
  while (!library->has(names.at(index))) --index;
  const snug_plugin* entry = call(
      file.string(), library->get<decltype(snug_plugin_entry)>(names[index]), SNUG_ABI_VERSION);
  if (!entry || entry->abi_version != SNUG_ABI_VERSION)
    throw fault(file, std::format("does not speak version {} of the plugin ABI", SNUG_ABI_VERSION));
  if (!is_complete(*entry)) throw fault(file, "gives an incomplete description of itself");
  return {library, entry};
}

Plugin load(const fs::path& file) {
  const auto entry = open_entry(file, Isa::Baseline);
  const auto flags = entry->kind == SNUG_CHECKPOINTING ? entry->checkpointing->flags : 0;
  Plugin plugin{.name = entry->name,
                .kind = static_cast<PluginKind>(entry->kind - SNUG_CHECKPOINTING),
                .description = entry->description,
                .file = file,
                .uses_budget = (flags & SNUG_USES_BUDGET) != 0,
                .refines = (flags & SNUG_REFINES) != 0,
                .entry = entry->kind == SNUG_OPTIMIZER ? nullptr : entry};
  if (plugin.kind == PluginKind::Optimizer)
    plugin.defaults = {entry->optimizer->learning_rate, entry->optimizer->fine_tuning_rate,
                       entry->optimizer->weight_decay};
  for (const snug_option* option : std::span(entry->options, entry->option_count)) {
    plugin.options.push_back(
        {option->name, std::string(type_name(option->type)), {}, option->meaning});
    if (option->default_json) plugin.options.back().default_json = option->default_json;
  }
  return plugin;
}

std::vector<fs::path> standard_folders() {
  std::vector<fs::path> folders{install_prefix() / SNUG_PLUGIN_FOLDER};
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is written before any thread starts.
  const char* variable = std::getenv("SNUG_PLUGIN_PATH");
  std::istringstream entries(variable ? variable : "");
  // An empty entry does not stand for the working directory, as it does in PATH.
  for (std::string entry; std::getline(entries, entry, ':');)
    if (!entry.empty()) folders.emplace_back(entry);
  return folders;
}

}  // namespace

Plugin loaded_for(Plugin optimizer, Isa isa) {
  const auto entry = open_entry(optimizer.file, isa);
  if (entry->kind != SNUG_OPTIMIZER || entry->name != optimizer.name)
    throw fault(optimizer.file, std::format(R"(is no longer the optimizer "{}")", optimizer.name));
  optimizer.entry = entry;
  return optimizer;
}

Catalog::Catalog(std::span<const fs::path> listed) {
  for (const fs::path& folder : standard_folders()) add_folder(folder);
  for (const fs::path& path : listed) {
    std::error_code error;
    if (!fs::exists(path, error))
      throw InputError(std::format("plugins: {} does not exist", path.string()));
    if (fs::is_directory(path))
      add_folder(path);
    else
      add_file(path);
  }
}

void Catalog::add_file(const fs::path& file) {
  const fs::path real = fs::weakly_canonical(fs::absolute(file));
  if (std::ranges::count(plugins_, real, &Plugin::file) == 0) plugins_.push_back(load(real));
}

void Catalog::add_folder(const fs::path& folder) {
  std::vector<fs::path> files;
  std::error_code error;
  for (const auto& entry : fs::directory_iterator(folder, error))
    if (entry.path().extension() == boost::dll::shared_library::suffix())
      files.push_back(entry.path());
  if (error)
    problems_.push_back(std::format("{} cannot be read: {}", folder.string(), error.message()));
  std::ranges::sort(files);
  for (const fs::path& file : files) {
    try {
      add_file(file);
    } catch (const InputError& fault) {
      problems_.emplace_back(fault.what());
    }
  }
}

const Plugin& Catalog::find(PluginKind kind, std::string_view name) const {
  const Plugin* found = nullptr;
  std::vector<std::string> names;
  for (const Plugin& plugin : plugins_) {
    if (plugin.kind != kind) continue;
    names.push_back(plugin.name);
    if (plugin.name != name) continue;
    if (found)
      throw InputError(std::format(R"(two plugins are named "{}": {} and {})", name,
                                   found->file.string(), plugin.file.string()));
    found = &plugin;
  }
  if (found) return *found;
  if (kind == PluginKind::Checkpointing) names.emplace_back("auto");
  constexpr std::array kinds{"checkpointing strategy", "accumulation schedule", "optimizer"};
  std::string message =
      std::format(R"(no {} is named "{}"; {})", kinds.at(static_cast<std::size_t>(kind)), name,
                  suggest(name, names));
  for (const std::string& problem : problems_) message += "; note that " + problem;
  throw InputError(message);
}

}  // namespace snug
