module;
#include <algorithm>
#include <array>
#include <atomic>
#include <cctype>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module snug.hub;

namespace snug::hub {
namespace {

namespace fs = std::filesystem;

std::atomic<ToolRunner> tool_runner = nullptr;

/// The hub's own rule. It also keeps a name from passing for a flag, or from leaving the cache.
bool is_word(std::string_view word) {
  constexpr std::string_view marks = "-.";
  const auto is_allowed = [](char letter) {
    return (letter > 0 && std::isalnum(letter) != 0) || letter == '_' || letter == '-' ||
           letter == '.';
  };
  return !word.empty() && word.size() <= 96 && std::ranges::all_of(word, is_allowed) &&
         word.find_first_of(marks) != 0 && word.find_last_of(marks) != word.size() - 1 &&
         word.find("--") == std::string::npos && word.find("..") == std::string::npos;
}

bool is_name(std::string_view text) {
  constexpr std::array file_endings{".safetensors", ".json", ".bin", ".pt", ".out", ".git"};
  if (std::ranges::any_of(file_endings, [&](const char* end) { return text.ends_with(end); }))
    return false;
  const auto slash = text.find('/');
  return is_word(text.substr(0, slash)) &&
         (slash == std::string::npos || is_word(text.substr(slash + 1)));
}

bool is_offline() {
  std::string value = environment_variable("HF_HUB_OFFLINE");
  if (value.empty()) value = environment_variable("TRANSFORMERS_OFFLINE");
  for (char& letter : value)
    letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

void complete(const Repository& repository, Part part) {
  const std::vector<std::string> missing = repository.missing(part);
  if (missing.empty()) return;
  const ToolRunner runner = tool_runner;
  if (runner != nullptr && !is_offline()) {
    download(repository, part, runner);
    return;
  }
  throw InputError(std::format(
      "the cache in {} {}, and {}; to fetch it, run: hf download {}", repository.cache().string(),
      repository.snapshot() ? "lacks its " + missing[0] : "does not have it",
      runner != nullptr ? "HF_HUB_OFFLINE forbids a download" : "only the snug command downloads",
      repository.name()));
}

}  // namespace

Location locate(const std::string& name_or_path, const fs::path& relative_to, Part part) {
  const fs::path local = relative_to / name_or_path;
  std::error_code absent;
  if (!is_name(name_or_path) || fs::exists(fs::symlink_status(local, absent))) return {local};

  const std::string context =
      std::format(R"({} does not exist, so "{}" was taken for a name on the Hugging Face hub)",
                  fs::absolute(local).string(), name_or_path);
  return in_context(context, [&] {
    const Repository repository(name_or_path);
    if (part == Part::Model) complete(repository, Part::Description);
    complete(repository, part == Part::Model ? Part::Weights : part);
    const std::optional<fs::path> folder = repository.snapshot();
    if (!folder) throw InputError("the hub has no such files under that name");
    return Location{*folder, name_or_path};
  });
}

void allow_downloads(ToolRunner runner) { tool_runner = runner; }

}  // namespace snug::hub
