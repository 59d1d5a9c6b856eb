// Reading a tokenizer.json or a vocab.txt, and the model in it.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer;

import :characters;
import :config;
import :decoding;
import :json;
import :rules;
import :vocabulary;

namespace snug::data::tokenization {
namespace {

using Kind = Json::Kind;

bool is_model(std::string_view key) { return key == "model"; }

bool is_read(std::string_view key) {
  return is_model(key) || key == "added_tokens" || key == "normalizer" || key == "pre_tokenizer" ||
         key == "post_processor" || key == "decoder";
}

std::string_view type_of_model(const Json& model) {
  if (!model["type"].is_null()) return model["type"].string();
  // Old files name no type.
  if (!model["max_input_chars_per_word"].is_null()) return "WordPiece";
  return model["unk_id"].is_null() ? "BPE" : "Unigram";
}

/// Throws InputError unless it is that or a BPE, and suits the class.
bool is_word_piece(const Json& model, Class kind) {
  const std::string_view type = type_of_model(model);
  if (type != "BPE" && type != "WordPiece")
    throw InputError(
        std::format("the model {} is not supported; only BPE and WordPiece are", type));
  if (kind != Class::Plain && (kind == Class::Bert) != (type == "WordPiece"))
    refuse_for_class(type, kind);
  if (model.at("vocab").kind != Kind::Object) throw InputError("model.vocab must be an object");
  if (type == "BPE" && model.at("merges").kind != Kind::Array)
    throw InputError("model.merges must be a list");
  return type == "WordPiece";
}

/// BERT's class has options of its own, whatever the file says.
WordPiece read_word_piece(const Json& model, const Config& config, const Rules& rules) {
  if (rules.steps.byte_level) throw InputError("ByteLevel before WordPiece is not supported");
  const bool is_plain = config.kind == Class::Plain;
  const std::string name =
      is_plain ? model.at("unk_token").string() : config.unk_token.value_or("");
  const std::optional<Token> unknown = rules.vocabulary.find(name);
  if (!unknown) throw InputError(std::format(R"(the vocabulary lacks the unk_token "{}")", name));
  if (!is_plain) return {.unknown = *unknown};
  return {model.at("continuing_subword_prefix").string(), model.at("max_input_chars_per_word").id(),
          *unknown};
}

/// Returns byte_fallback. A class has options of its own, whatever the file says.
bool read_options(const Json& model, const Config& config, Rules& rules) {
  if (config.kind != Class::Plain) {
    rules.fuse_unk = true;
    if (config.kind == Class::Gemma) rules.unk_token = config.unk_token;
    return !rules.steps.byte_level;
  }
  for (const char* name : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"})
    if (model[name].number != 0 || !model[name].text.empty())
      throw InputError(std::format("model.{} is not supported", name));
  rules.ignore_merges = model["ignore_merges"].flag();
  rules.fuse_unk = model["fuse_unk"].flag();
  if (!model["unk_token"].is_null()) rules.unk_token = model["unk_token"].string();
  return model["byte_fallback"].flag();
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

void find_byte_tokens(bool byte_fallback, Rules& rules) {
  for (std::size_t i = 0; i < rules.bytes.size(); ++i) {
    const auto byte = static_cast<unsigned char>(i);
    std::string spelling;
    if (rules.steps.byte_level)
      append_spelling(spelling, byte);
    else
      spelling += static_cast<char>(byte);
    rules.bytes[byte] = rules.vocabulary.find(spelling);
    if (byte_fallback) rules.fallback[byte] = rules.vocabulary.find(fallback_spelling(byte));
  }
}

std::vector<Token> find_spaces(const Rules& rules) {
  std::vector<Token> spaces;
  Decoding decoding(rules, /*continues=*/true);
  const auto consider = [&](Token id) {
    if (is_white_space(decoding.next(id))) spaces.push_back(id);
  };
  rules.vocabulary.for_each_id(consider);
  for (const AddedToken& token : rules.added) consider(token.id);
  std::ranges::sort(spaces);
  return spaces;
}

void read_bpe(const File& file, const Json& model, const Config& config, std::size_t merges,
              Rules& rules) {
  const bool byte_fallback = read_options(model, config, rules);
  rules.merges = read_merges(file, rules.vocabulary, merges);
  find_byte_tokens(byte_fallback, rules);
  if (!rules.steps.byte_level && !rules.ignore_merges)
    rules.adjacency.emplace(rules.vocabulary, rules.merges, rules.unk_token);
}

/// Reads what comes after the model.
void complete(const Json& root, const Config& config, Rules& rules) {
  rules.size = rules.vocabulary.greatest() + 1;
  read_added_tokens(root["added_tokens"], config, rules);
  read_post_processor(root["post_processor"], config, rules);
  // Transformers knows the tokenizers that need the fix by their size.
  if (config.fix_mistral_regex && rules.size > 100'000) fix_mistral_regex(rules.steps);
  rules.truncates_left = config.truncates_left;
  rules.spaces = find_spaces(rules);
}

/// Only a line feed ends a line, since a token may hold any other character.
void for_each_line(const File& file, const std::function<void(std::string_view)>& take) {
  std::string line;
  Index number = 1;
  const auto end_line = [&] {
    if (valid_utf8_start(line) != line)
      throw InputError(std::format("line {} is not valid UTF-8", number));
    take(without_last_spaces(line));
    line.clear();
    ++number;
  };
  TextReader text = text_of(file);
  for (std::string_view piece; !(piece = text.peek()).empty();) {
    const std::string_view part = piece.substr(0, piece.find('\n'));
    line += part;
    if (std::ssize(line) > 64 * kib)
      throw InputError(std::format("line {} is longer than 64 KiB", number));
    text.skip(part.size());
    if (text.take('\n')) end_line();
  }
  if (!line.empty()) end_line();
}

}  // namespace

// One pass to count and one for each list, so that no array grows and their order does not matter.
Rules read_rules(const File& file, const Config& config) try {
  std::size_t tokens = 0;
  std::size_t token_bytes = 0;
  std::size_t merges = 0;
  const Json root = read_outline(file, is_read, [&](const Json& list, const Json& item) {
    const bool is_token = list.key == "vocab";
    ++(is_token ? tokens : merges);
    if (is_token) token_bytes += item.key.size();
  });
  if (root.kind != Kind::Object || root["model"].kind != Kind::Object)
    throw InputError(R"(it is no tokenizer.json: it has no "model" object)");
  Rules rules;
  const bool has_word_piece = is_word_piece(root["model"], config.kind);
  rules.steps = steps_of(root, config);
  if (tokens == 0) throw InputError("model.vocab is empty");

  rules.vocabulary.reserve(tokens, token_bytes);
  read_outline(file, is_model, [&](const Json& list, const Json& item) {
    if (list.key == "vocab") rules.vocabulary.add(item.key, item.id());
  });
  rules.vocabulary.index();
  if (has_word_piece)
    rules.word_piece = read_word_piece(root["model"], config, rules);
  else
    read_bpe(file, root["model"], config, merges, rules);
  complete(root, config, rules);
  return rules;
} catch (const InputError& error) {
  throw InputError(std::format("{}: {}", file.name(), error.what()));
}

Rules read_listed_rules(const File& file, const Config& config) try {
  require_size(file.size(), 16 * mib);
  if (config.kind != Class::Bert)
    throw InputError(
        R"(without a tokenizer.json, it is read only for the tokenizer_class "BertTokenizer")");
  const Json nothing{.kind = Kind::Object};
  Rules rules;
  rules.steps = steps_of(nothing, config);
  std::size_t tokens = 0;
  for_each_line(file, [&](std::string_view /*token*/) { ++tokens; });
  rules.vocabulary.reserve(tokens, file.size() - tokens + 1);
  Token id = 0;
  for_each_line(file, [&](std::string_view token) { rules.vocabulary.add(token, id++); });
  rules.vocabulary.index(/*may_repeat=*/true);
  rules.word_piece = read_word_piece(nothing, config, rules);
  complete(nothing, config, rules);
  return rules;
} catch (const InputError& error) {
  throw InputError(std::format("{}: {}", file.name(), error.what()));
}

}  // namespace snug::data::tokenization
