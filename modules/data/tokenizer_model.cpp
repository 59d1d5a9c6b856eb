// The tokens of a tokenizer.json: its model and its added tokens.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.data;

import :tokenizer_json;
import :tokenizer_rules;
import :tokenizer_vocabulary;

namespace snug::data::bpe {
namespace {

using Kind = Json::Kind;

constexpr Bytes largest_file = 128 * mib;
constexpr Bytes longest_added_token = kib;  // a search may read that far from each byte of a text

void read_options(const Json& model, Rules& rules) {
  // Old files name no type.
  if (!model["type"].is_null() && model["type"].string() != "BPE")
    throw InputError(
        std::format("the model {} is not supported; only byte-level BPE is", model["type"].text));
  if (model.at("vocab").kind != Kind::Object || model.at("merges").kind != Kind::Array)
    throw InputError("model.vocab must be an object, and model.merges a list");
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
  read_outline(file, [&](const Json& list, const Json& item) {
    if (list.key != "merges" || item.text.starts_with("#version")) return;
    const auto [left, right] = halves_of(item, merges.size() + 1);
    merges.push_back({id_of(left), id_of(right), id_of(std::string(left).append(right))});
  });
  return Merges(std::move(merges));
}

/// As in `tokenizers`, the ids that the file states do not count: a token that the model lacks
/// takes the next id.
void read_added_tokens(const Json& list, Rules& rules) {
  if (list.is_null()) return;
  struct Listed {
    Token id;
    const Json* item;
  };
  std::map<std::string_view, Listed> by_content;
  auto next = static_cast<Token>(rules.vocabulary.count());
  for (const Json& item : list.list()) {
    const std::string& content = item.at("content").string();
    if (content.empty()) continue;
    if (std::ssize(content) > longest_added_token)
      throw InputError(std::format("an added token is longer than {} bytes", longest_added_token));
    const Token id = rules.vocabulary.find(content).value_or(next);
    Listed& listed = by_content.try_emplace(content, Listed{id, nullptr}).first->second;
    listed.item = &item;
    next = std::max(next, listed.id + 1);
  }
  for (const auto& [content, listed] : by_content) {
    const auto [id, item] = listed;
    rules.added[item->at("normalized").flag() ? 1 : 0].push_back(
        {std::string(content), id, item->at("single_word").flag(), item->at("lstrip").flag(),
         item->at("rstrip").flag()});
    rules.size = std::max<Index>(rules.size, id + 1);
  }
}

// One pass to count and one for each list, so that no array grows and their order does not matter.
Rules read_passes(const File& file) {
  if (file.size() == 0) throw InputError("it is empty");
  require_size(file.size(), largest_file);
  std::size_t tokens = 0;
  std::size_t token_bytes = 0;
  std::size_t merges = 0;
  const Json root = read_outline(file, [&](const Json& list, const Json& item) {
    const bool is_token = list.key == "vocab";
    ++(is_token ? tokens : merges);
    if (is_token) token_bytes += item.key.size();
  });
  if (root.kind != Kind::Object || root["model"].kind != Kind::Object)
    throw InputError(R"(it is no tokenizer.json: it has no "model" object)");
  Rules rules;
  read_options(root["model"], rules);
  read_steps(root, rules);
  if (tokens == 0) throw InputError("model.vocab is empty");

  rules.vocabulary.reserve(tokens, token_bytes);
  read_outline(file, [&](const Json& list, const Json& item) {
    if (list.key == "vocab") rules.vocabulary.add(item.key, item.id());
  });
  rules.vocabulary.index();
  rules.merges = read_merges(file, rules.vocabulary, merges);
  for (std::size_t byte = 0; byte < rules.bytes.size(); ++byte) {
    std::string spelling;
    append_spelling(spelling, static_cast<unsigned char>(byte));
    rules.bytes[byte] = rules.vocabulary.find(spelling);
  }
  rules.size = std::max<Index>(rules.size, rules.vocabulary.greatest() + 1);
  read_added_tokens(root["added_tokens"], rules);
  return rules;
}

}  // namespace

Rules read_rules(const File& file) {
  try {
    return read_passes(file);
  } catch (const InputError& error) {
    throw InputError(std::format("{}: {}", file.name(), error.what()));
  }
}

}  // namespace snug::data::bpe
