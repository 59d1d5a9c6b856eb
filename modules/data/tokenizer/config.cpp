module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.tokenizer;

import :config;
import :json;
import :steps;

namespace snug::data::tokenization {
namespace {

namespace fs = std::filesystem;
using Kind = Json::Kind;

constexpr std::array<std::string_view, 7> standard_names{
    "bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"};
constexpr std::string_view forced_clean_up =
    "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output";

bool names_tokens(std::string_view key) {
  return key.ends_with("_token") || key.ends_with("_special_tokens");
}

bool is_read(std::string_view key) {
  return names_tokens(key) || key == "added_tokens_decoder" || key == "tokenizer_class" ||
         key == "add_prefix_space" || key == "legacy" || key == "fix_mistral_regex" ||
         key == "do_lower_case" || key == "strip_accents" || key == "tokenize_chinese_chars" ||
         key == "truncation_side" || key.starts_with("clean_up_tokenization_spaces");
}

/// Calls `read` with the wanted keys of the file, if there is one.
void read_file(const fs::path& path, const WantsKey& wants,
               const std::function<void(Json&)>& read) {
  std::error_code absent;
  if (!fs::exists(path, absent)) return;
  const File file = File::open(path);
  in_context(file.name(), [&] {
    Json root = read_outline(file, wants);
    if (root.kind != Kind::Object) throw InputError("it must hold a JSON object");
    read(root);
  });
}

/// The special tokens that one file after another names.
class SpecialTokens {
 public:
  void read(const Json& file) {
    for (const Json& member : file.items) {
      const bool is_token = member.kind == Kind::String ||
                            (member.kind == Kind::Object && !member["content"].is_null());
      if (std::ranges::count(standard_names, member.key) > 0 ||
          (member.key.ends_with("_token") && is_token))
        set(member.key, member.is_null() ? AddedToken() : read_added_token(member, true));
    }
    // The older name counts only where no file has given either.
    const bool older = !has_extra_ && file["extra_special_tokens"].is_null();
    const Json& extra = file[older ? "additional_special_tokens" : "extra_special_tokens"];
    for (const Json* named : {&file["model_specific_special_tokens"], &extra})
      if (named->kind == Kind::Object)
        for (const Json& member : named->items) set(member.key, read_added_token(member, true));
    if (extra.kind != Kind::Object && !extra.is_null()) {
      for (const Json& item : extra.list()) extra_.push_back(read_added_token(item, true));
      has_extra_ = true;
    }
  }

  void set_default(const std::string& name, const std::string& content) {
    if (!find(name)) set(name, {content});
  }

  const AddedToken* find(std::string_view name) const {
    const auto found = positions_.find(name);
    return found == positions_.end() ? nullptr : &named_[found->second].second;
  }

  std::optional<std::string> content_of(std::string_view name) const {
    const AddedToken* const token = find(name);
    return token && !token->content.empty() ? std::optional(token->content) : std::nullopt;
  }

  std::vector<AddedToken> in_order() const {
    std::vector<AddedToken> tokens;
    for (const std::string_view name : standard_names)
      if (const AddedToken* token = find(name)) tokens.push_back(*token);
    for (const auto& [name, token] : named_)
      if (std::ranges::count(standard_names, name) == 0) tokens.push_back(token);
    tokens.insert(tokens.end(), extra_.begin(), extra_.end());
    return tokens;
  }

  NamedTexts contents() const {
    NamedTexts all;
    for (const auto& [name, token] : named_)
      if (!token.content.empty()) all.emplace_back(name, token.content);
    return all;
  }

 private:
  void set(const std::string& name, AddedToken token) {
    const auto [entry, is_new] = positions_.try_emplace(name, named_.size());
    if (is_new) named_.emplace_back(name, AddedToken());
    named_[entry->second].second = std::move(token);
  }

  std::vector<std::pair<std::string, AddedToken>> named_;  ///< with no content for a null
  std::map<std::string, std::size_t, std::less<>> positions_;
  std::vector<AddedToken> extra_;
  bool has_extra_ = false;
};

/// What config.json says that bears on the tokenizer.
struct Model {
  std::string type;
  Json tokenizer_class;
  bool may_need_mistral_fix = false;
};

Model read_model(const fs::path& path) {
  const auto wants = [](std::string_view key) {
    return key == "model_type" || key == "tokenizer_class" || key == "transformers_version";
  };
  Model model;
  read_file(path, wants, [&](const Json& root) {
    model = {root["model_type"].text, root["tokenizer_class"]};
    const std::string& version = root["transformers_version"].text;
    model.may_need_mistral_fix =
        version.empty() || (version.starts_with("4.") && model.type == "mistral");
  });
  return model;
}

void read_options(const Json& root, Config& config) {
  if (root["split_special_tokens"].flag())
    throw InputError("split_special_tokens is not supported");
  // Without this, Transformers does not clean up after a BPE.
  if (root[forced_clean_up].flag() && root["clean_up_tokenization_spaces"].flag())
    throw InputError(std::format("{} is not supported", forced_clean_up));
  if (!root["add_prefix_space"].is_null())
    config.add_prefix_space = root["add_prefix_space"].number != 0;
  config.legacy = root["legacy"].number != 0;
  config.fix_mistral_regex = root["fix_mistral_regex"].flag();
  config.truncates_left = root["truncation_side"].text == "left";
}

BertNormalizer read_bert_options(const Json& root) {
  return {.handle_chinese_chars = root["tokenize_chinese_chars"].flag(true),
          .strip_accents = root["strip_accents"].optional_flag(),
          .lowercase = root["do_lower_case"].flag(true)};
}

void read_decoder(const Json& decoder, Config& config) {
  if (decoder.is_null()) return;
  if (decoder.kind != Kind::Object) throw InputError("added_tokens_decoder must be an object");
  config.lists_all_added = true;
  for (const Json& member : decoder.items) {
    Token id = 0;
    const char* const last = member.key.data() + member.key.size();
    const auto [end, error] = std::from_chars(member.key.data(), last, id);
    if (error != std::errc{} || end != last)
      throw InputError(std::format(R"(added_tokens_decoder has "{}" for an id)", member.key));
    config.added[id] = read_added_token(member, member["special"].flag());
  }
}

/// The files that came before added_tokens_decoder, and that it replaces.
void read_older_files(const fs::path& folder, SpecialTokens& special, Config& config) {
  read_file(folder / "special_tokens_map.json", names_tokens,
            [&](const Json& root) { special.read(root); });
  const std::vector<AddedToken> named = special.in_order();
  read_file(
      folder / "added_tokens.json", [](std::string_view /*key*/) { return true; },
      [&](const Json& root) {
        for (const Json& member : root.items)
          config.added[member.id()] = {
              .content = member.key,
              .normalized = std::ranges::count(named, member.key, &AddedToken::content) == 0};
      });
}

}  // namespace

AddedToken read_added_token(const Json& token, bool special) {
  if (token.kind != Kind::Object) return {.content = token.string(), .normalized = !special};
  return {.content = token.at("content").string(),
          .single_word = token["single_word"].flag(),
          .lstrip = token["lstrip"].flag(),
          .rstrip = token["rstrip"].flag(),
          .normalized = token["normalized"].flag(!special)};
}

// add_bos_token and add_eos_token are not read: beside a tokenizer.json, its post-processor
// decides.
Config read_config(const fs::path& folder) {
  Config config;
  SpecialTokens special;
  const Model model = read_model(folder / "config.json");
  std::optional<Class> named;
  Json settings{.kind = Kind::Object};
  const fs::path settings_path = folder / "tokenizer_config.json";
  read_file(settings_path, is_read, [&](Json& root) {
    read_options(root, config);
    if (!root["tokenizer_class"].is_null()) named = class_for(root["tokenizer_class"], model.type);
    read_decoder(root["added_tokens_decoder"], config);
    special.read(root);
    settings = std::move(root);
  });
  if (!config.lists_all_added) read_older_files(folder, special, config);

  config.kind = named ? *named : in_context((folder / "config.json").string(), [&] {
    return class_for(model.tokenizer_class, model.type);
  });
  if (config.kind == Class::Bert)
    config.bert = in_context(settings_path.string(), [&] { return read_bert_options(settings); });
  config.fix_mistral_regex = config.fix_mistral_regex && model.may_need_mistral_fix;
  for (const auto& [name, content] : default_tokens(config.kind))
    special.set_default(name, content);
  config.eos_token = special.content_of("eos_token");
  config.unk_token = special.content_of("unk_token");
  config.cls_token = special.content_of("cls_token");
  config.sep_token = special.content_of("sep_token");
  config.special = special.in_order();
  config.named = special.contents();
  return config;
}

}  // namespace snug::data::tokenization
