// What a chat template takes from the tokenizer's files.
module;
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.tokenizer;

import :config;
import :json;

namespace snug::data {
namespace {

using Kind = tokenization::Json::Kind;

NamedTexts read_templates(const std::filesystem::path& folder, bool& has_key) {
  const std::filesystem::path path = folder / "tokenizer_config.json";
  if (std::error_code absent; !std::filesystem::exists(path, absent)) return {};
  const auto wants = [&](std::string_view key) {
    has_key = has_key || key == "chat_template";
    return key == "chat_template";
  };
  const File file = File::open(path);
  return in_context(file.name(), [&] {
    const tokenization::Json root = tokenization::read_outline(file, wants);
    const tokenization::Json& stored = root["chat_template"];
    NamedTexts all;
    if (stored.kind == Kind::Array) {
      for (const tokenization::Json& item : stored.items)
        all.emplace_back(item.at("name").string(), item.at("template").string());
    } else if (stored.kind == Kind::Object) {
      for (const tokenization::Json& item : stored.items) all.emplace_back(item.key, item.string());
    } else if (!stored.is_null() && !stored.string().empty()) {
      all.emplace_back("default", stored.text);
    }
    return all;
  });
}

}  // namespace

NamedTexts special_tokens_of(const std::filesystem::path& folder) {
  return tokenization::read_config(folder).named;
}

NamedTexts stored_chat_templates(const std::filesystem::path& folder) {
  bool has_key = false;
  return read_templates(folder, has_key);
}

bool stores_chat_template(const std::filesystem::path& folder) {
  bool has_key = false;
  try {
    return !read_templates(folder, has_key).empty();
  } catch (const InputError&) {
    return has_key;
  }
}

}  // namespace snug::data
