// The added tokens that a folder's files name, and their ids.
module;
#include <algorithm>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.tokenizer;

import :config;
import :json;
import :regex;
import :rules;
import :stages;

namespace snug::data::tokenization {
namespace {

constexpr Bytes longest_added_token = kib;  // a search may read that far from each byte of a text

/// The added tokens, in the order in which Transformers adds them.
std::vector<AddedToken> list_added_tokens(const Json& list, const Config& config) {
  std::vector<AddedToken> tokens;
  std::map<Token, AddedToken> by_id = config.added;
  if (!list.is_null())
    for (const Json& item : list.list()) {
      const AddedToken token = read_added_token(item, item["special"].flag());
      if (config.kind == Class::Plain) tokens.push_back(token);
      if (!config.lists_all_added && !item["id"].is_null()) by_id[item["id"].id()] = token;
    }
  for (auto& [id, token] : by_id) tokens.push_back(std::move(token));

  std::set<std::string> listed;
  for (const AddedToken& token : tokens) listed.insert(token.content);
  for (const AddedToken& token : config.special)
    if (!listed.contains(token.content)) tokens.push_back(token);
  // This class adds them once more, with no flags.
  if (config.kind == Class::Qwen2)
    for (const AddedToken& token : config.special) tokens.push_back({token.content});
  return tokens;
}

void check_size(const AddedToken& token) {
  if (std::ssize(token.content) > longest_added_token)
    throw InputError(std::format("an added token is longer than {} bytes", longest_added_token));
}

/// As in `tokenizers`, the ids that the files state do not count: a token that the model lacks
/// takes the next id. One that comes again keeps its id, and takes the later flags.
std::vector<AddedToken> with_ids(std::vector<AddedToken> tokens, const Vocabulary& vocabulary) {
  std::map<std::string, AddedToken> by_content;
  auto next = static_cast<Token>(vocabulary.count());
  for (AddedToken& token : tokens) {
    if (token.content.empty()) continue;
    check_size(token);
    const auto earlier = by_content.find(token.content);
    token.id = earlier != by_content.end() ? earlier->second.id
                                           : vocabulary.find(token.content).value_or(next);
    next = std::max(next, token.id + 1);
    by_content[token.content] = token;
  }
  tokens.clear();
  for (auto& [content, token] : by_content) tokens.push_back(std::move(token));
  std::ranges::stable_sort(tokens, {}, &AddedToken::id);
  return tokens;
}

AddedTokens searched_for(const Rules& rules, bool in_normalized_text) try {
  AddedTokens added;
  for (AddedToken token : rules.added) {
    if (token.normalized != in_normalized_text) continue;
    if (token.normalized) token.content = normalized(rules.steps.normalizers, token.content);
    if (token.content.empty()) continue;
    check_size(token);
    added.starts[static_cast<unsigned char>(token.content[0])] = true;
    added.any_lstrip = added.any_lstrip || token.lstrip;
    added.tokens.push_back(std::move(token));
  }
  std::ranges::stable_sort(added.tokens, {}, &AddedToken::content);
  return added;
} catch (const Unencodable& fault) {
  throw InputError(std::format("an added token cannot be normalized: {}", fault.what()));
}

}  // namespace

bool Rules::falls_back(std::string_view character) const {
  return std::ranges::all_of(character,
                             [&](unsigned char byte) { return fallback[byte].has_value(); });
}

const AddedToken* Rules::find_added(Token id) const {
  const auto found = std::ranges::lower_bound(added, id, {}, &AddedToken::id);
  return found != added.end() && found->id == id ? &*found : nullptr;
}

void read_added_tokens(const Json& list, const Config& config, Rules& rules) {
  rules.added = with_ids(list_added_tokens(list, config), rules.vocabulary);
  rules.raw_added = searched_for(rules, false);
  rules.normalized_added = searched_for(rules, true);
  for (const AddedToken& token : rules.added) {
    rules.size = std::max<Index>(rules.size, token.id + 1);
    if (token.content == config.eos_token) rules.eos = token.id;
  }
}

}  // namespace snug::data::tokenization
