// Finding a folder's templates, as Transformers 5 does.
module;
#include <chrono>
#include <ctime>
#include <filesystem>
#include <format>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.chat;

import :layout;
import :markup;
import :templates;
import snug.textio;

namespace snug::data {
namespace {

namespace fs = std::filesystem;

/// One for the process, so that data which is read twice is the same both times.
std::chrono::local_seconds first_time() {
  static const std::chrono::local_seconds first = [] {
    const std::time_t now = std::time(nullptr);
    std::tm parts{};
    localtime_r(&now, &parts);
    return std::chrono::local_seconds(std::chrono::seconds(now + parts.tm_gmtoff));
  }();
  return first;
}

/// By their names. If there is any, tokenizer_config.json's templates do not count.
std::map<std::string, fs::path> template_files(const fs::path& folder) {
  std::map<std::string, fs::path> files;
  std::error_code absent;
  if (fs::is_regular_file(folder / "chat_template.jinja", absent))
    files["default"] = folder / "chat_template.jinja";
  for (const auto& entry : fs::directory_iterator(folder / "additional_chat_templates", absent))
    if (entry.path().extension() == ".jinja") files[entry.path().stem().string()] = entry.path();
  return files;
}

chat::Prepared prepare(const chat::Templates& all, std::string name, const auto& read) {
  chat::Prepared prepared{std::move(name)};
  try {
    prepared.source.emplace(read());
  } catch (const InputError& error) {
    prepared.fault = error.what();
    return prepared;
  }
  prepared.markup = chat::markup_of(all.renderer(prepared, {}, first_time()));
  return prepared;
}

}  // namespace

bool ChatTemplate::exists(const fs::path& folder) {
  return !template_files(folder).empty() || stores_chat_template(folder);
}

std::optional<ChatTemplate> ChatTemplate::of(const fs::path& folder) {
  if (!exists(folder)) return std::nullopt;
  const std::map<std::string, fs::path> files = template_files(folder);
  const NamedTexts stored = files.empty() ? stored_chat_templates(folder) : NamedTexts();
  const auto all = std::make_shared<chat::Templates>();
  for (auto& [name, content] : special_tokens_of(folder))
    all->special_tokens.emplace_back(name, std::move(content));

  all->standard = {.name = folder.string(),
                   .fault = R"(none of its chat templates is named "default")"};
  const auto add = [&](const std::string& name, const std::string& where, const auto& read) {
    if (name == "default") all->standard = prepare(*all, where, read);
    if (name == "tool_use") all->tool_use = prepare(*all, where, read);
  };
  for (const auto& file : files)
    add(file.first, file.second.string(), [&] { return read_text(file.second, mib); });
  for (const auto& entry : stored) {
    const std::string which = stored.size() > 1 ? std::format(R"( "{}")", entry.first) : "";
    add(entry.first,
        std::format("{}: chat_template{}", (folder / "tokenizer_config.json").string(), which),
        [&] { return entry.second; });
  }
  return ChatTemplate(all, first_time());
}

}  // namespace snug::data
