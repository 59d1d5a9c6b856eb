// The tokens of a tokenizer.json: its model and its added tokens.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer;

import :config;
import :json;
import :rules;
import :vocabulary;

namespace snug::data::bpe {
namespace {

using Kind = Json::Kind;

constexpr Bytes longest_added_token = kib;  // a search may read that far from each byte of a text

bool is_model(std::string_view key) { return key == "model"; }

bool changes_ids(std::string_view key) {
  return is_model(key) || key == "added_tokens" || key == "normalizer" || key == "pre_tokenizer" ||
         key == "post_processor";
}

void check_type(const Json& model) {
  // Old files name no type.
  if (!model["type"].is_null() && model["type"].string() != "BPE")
    throw InputError(
        std::format("the model {} is not supported; only byte-level BPE is", model["type"].text));
  if (model.at("vocab").kind != Kind::Object || model.at("merges").kind != Kind::Array)
    throw InputError("model.vocab must be an object, and model.merges a list");
}

void read_options(const Json& model, Rules& rules) {
  for (const char* name :
       {"dropout", "byte_fallback", "continuing_subword_prefix", "end_of_word_suffix"})
    if (model[name].number != 0 || !model[name].text.empty())
      throw InputError(std::format("model.{} is not supported", name));
  rules.ignore_merges = model["ignore_merges"].flag();
  rules.fuse_unk = model["fuse_unk"].flag();
  if (!model["unk_token"].is_null()) rules.unk_token = model["unk_token"].string();
}

std::pair<std::string_view, std::string_view> halves_of(const Json& merge, std::size_t number) {
  const std::string_view text = merge.text;
  if (std::ranges::count(text, ' ') == 1)
    return {text.substr(0, text.find(' ')), text.substr(text.find(' ') + 1)};
  if (merge.kind == Kind::Array && merge.items.size() == 2)
    return {merge.items[0].string(), merge.items[1].string()};
  throw InputError(std::format(R"(merge {} must be "a b" or ["a", "b"])", number));
}

Merges read_merges(const File& file, const Vocabulary& vocabulary, std::size_t count) {
  std::vector<Merge> merges;
  merges.reserve(count);
  const auto id_of = [&](std::string_view token) {
    if (const std::optional<Token> id = vocabulary.find(token)) return *id;
    throw InputError(std::format(R"(merge {} needs the token "{}", which model.vocab lacks)",
                                 merges.size() + 1, token));
  };
  read_outline(file, is_model, [&](const Json& list, const Json& item) {
    if (list.key != "merges" || item.text.starts_with("#version")) return;
    const auto [left, right] = halves_of(item, merges.size() + 1);
    merges.push_back({id_of(left), id_of(right), id_of(std::string(left).append(right))});
  });
  return Merges(std::move(merges));
}

/// The added tokens, in the order in which Transformers adds them.
std::vector<AddedToken> list_added_tokens(const Json& list, const Config& config) {
  std::vector<AddedToken> tokens;
  std::map<Token, AddedToken> by_id = config.added;
  if (!list.is_null())
    for (const Json& item : list.list()) {
      const AddedToken token = read_added_token(item, item["special"].flag());
      if (!config.is_gpt2) tokens.push_back(token);
      if (!config.lists_all_added && !item["id"].is_null()) by_id[item["id"].id()] = token;
    }
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));

  std::set<std::string> listed;
  for (const AddedToken& token : tokens) listed.insert(token.content);
  for (const AddedToken& token : config.special)
    if (!listed.contains(token.content)) tokens.push_back(token);
  return tokens;
}

/// As in `tokenizers`, the ids that the files state do not count: a token that the model lacks
/// takes the next id. One that comes again keeps its id, and takes the later flags.
void add_tokens(const Json& list, const Config& config, Rules& rules) {
  std::map<std::string, AddedToken> by_content;
  auto next = static_cast<Token>(rules.vocabulary.count());
  for (AddedToken& token : list_added_tokens(list, config)) {
    if (token.content.empty()) continue;
    if (std::ssize(token.content) > longest_added_token)
      throw InputError(std::format("an added token is longer than {} bytes", longest_added_token));
    const auto earlier = by_content.find(token.content);
    token.id = earlier != by_content.end() ? earlier->second.id
                                           : rules.vocabulary.find(token.content).value_or(next);
    next = std::max(next, token.id + 1);
    by_content[token.content] = token;
  }
  for (const auto& [content, token] : by_content) {
    rules.added[token.normalized ? 1 : 0].push_back(token);
    rules.size = std::max<Index>(rules.size, token.id + 1);
    if (content == config.eos_token) rules.eos = token.id;
    if (is_white_space(content)) rules.spaces.push_back(token.id);
  }
}

}  // namespace

// One pass to count and one for each list, so that no array grows and their order does not matter.
Rules read_rules(const File& file, const Config& config) try {
  std::size_t tokens = 0;
  std::size_t token_bytes = 0;
  std::size_t merges = 0;
  const Json root = read_outline(file, changes_ids, [&](const Json& list, const Json& item) {
    const bool is_token = list.key == "vocab";
    ++(is_token ? tokens : merges);
    if (is_token) token_bytes += item.key.size();
  });
  if (root.kind != Kind::Object || root["model"].kind != Kind::Object)
    throw InputError(R"(it is no tokenizer.json: it has no "model" object)");
  Rules rules;
  check_type(root["model"]);
  if (!config.is_gpt2) read_options(root["model"], rules);
  read_steps(root, config, rules);
  if (tokens == 0) throw InputError("model.vocab is empty");

  rules.vocabulary.reserve(tokens, token_bytes);
  read_outline(file, is_model, [&](const Json& list, const Json& item) {
    if (list.key != "vocab") return;
    rules.vocabulary.add(item.key, item.id());
    if (is_white_space(bytes_of(item.key))) rules.spaces.push_back(item.id());
  });
  rules.vocabulary.index();
  rules.merges = read_merges(file, rules.vocabulary, merges);
  for (std::size_t byte = 0; byte < rules.bytes.size(); ++byte) {
    std::string spelling;
    append_spelling(spelling, static_cast<unsigned char>(byte));
    rules.bytes[byte] = rules.vocabulary.find(spelling);
  }
  rules.size = std::max<Index>(rules.size, rules.vocabulary.greatest() + 1);
  add_tokens(root["added_tokens"], config, rules);
  std::ranges::sort(rules.spaces);
  return rules;
} catch (const InputError& error) {
  throw InputError(std::format("{}: {}", file.name(), error.what()));
}

}  // namespace snug::data::bpe
