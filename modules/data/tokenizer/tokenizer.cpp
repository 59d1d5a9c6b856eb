module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.tokenizer;

import :config;
import :rules;
import :stages;
import :vocabulary;

namespace snug::data {
namespace {

constexpr std::size_t part_bytes = 32768;
constexpr std::size_t longest_character = 4;

bpe::Rules rules_in(const std::filesystem::path& path) {
  std::error_code absent;
  const auto name = std::filesystem::is_directory(path, absent) ? path / "tokenizer.json" : path;
  const File file = File::open(name);
  const bool in_folder = name.filename() == "tokenizer.json";
  return bpe::read_rules(file, in_folder ? bpe::read_config(name.parent_path()) : bpe::Config());
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& path)
    : rules_(std::make_shared<const bpe::Rules>(rules_in(path))) {}

Index Tokenizer::size() const { return rules_ ? rules_->size : 256; }

std::vector<Token> Tokenizer::leading() const {
  return rules_ ? rules_->leading : std::vector<Token>();
}

std::vector<Token> Tokenizer::trailing() const {
  return rules_ ? rules_->trailing : std::vector<Token>();
}

std::optional<Token> Tokenizer::eos_token() const { return rules_ ? rules_->eos : std::nullopt; }

std::optional<std::string> Tokenizer::added_text(Token token) const {
  if (!rules_) return std::nullopt;
  for (const std::vector<bpe::AddedToken>& group : rules_->added)
    for (const bpe::AddedToken& added : group)
      if (added.id == token) return added.content;
  return std::nullopt;
}

Tokenizer Tokenizer::with_end_token(Token token) const {
  Tokenizer copy = *this;
  copy.ends_.push_back(token);
  return copy;
}

bool Tokenizer::is_end(Token token) const { return std::ranges::count(ends_, token) > 0; }

bool Tokenizer::is_space(Token token) const {
  const bool white = rules_ ? std::ranges::binary_search(rules_->spaces, token)
                            : bpe::is_white_space(decode(token));
  return white && !is_end(token);
}

std::vector<Token> Tokenizer::closing(std::optional<Token> last, std::optional<Token> end) const {
  std::vector<Token> tokens = trailing();
  const auto ends = [&](Token token) { return token == end || is_end(token); };
  const bool ended = (last && ends(*last)) || std::ranges::any_of(tokens, ends);
  if (last && std::ranges::count(tokens, *last) > 0) tokens.clear();
  if (end && !ended) tokens.push_back(*end);
  return tokens;
}

std::vector<Token> Tokenizer::encode(std::string_view text) const {
  std::vector<Token> tokens;
  encode_whole(
      "the text", [&](Encoder& encoder) { encoder.write(text); },
      [&](Token token) { tokens.push_back(token); });
  return tokens;
}

void Tokenizer::encode(const File& file, const std::function<void(Token)>& take) const {
  const auto write = [&](Encoder& encoder) {
    file.read_all([&](std::span<const std::byte> part) {
      encoder.write({reinterpret_cast<const char*>(part.data()), part.size()});
    });
  };
  encode_whole(file.name(), write, take);
}

void Tokenizer::encode_whole(std::string name, const std::function<void(Encoder&)>& write,
                             const std::function<void(Token)>& take) const {
  const std::vector<Token> start = leading();
  for (const Token token : start) take(token);
  std::span<const Token> repeatable = start;  // what the text may still repeat of them
  const bool closes = !trailing().empty();
  std::optional<Token> last;
  Encoder encoder(*this, std::move(name), [&](Token token) {
    const bool repeats = !repeatable.empty() && token == repeatable.front();
    repeatable = repeatable.subspan(repeats ? 1 : repeatable.size());
    if (repeats) return;
    if (closes && !is_space(token)) last = token;
    take(token);
  });
  write(encoder);
  encoder.finish();
  for (const Token token : closing(last)) take(token);
}

std::string Tokenizer::decode(Token token) const {
  if (!rules_) return token >= 0 && token < 256 ? std::string{static_cast<char>(token)} : "";
  const std::string_view spelling = rules_->vocabulary.spelling(token);
  return spelling.empty() ? added_text(token).value_or("") : bpe::bytes_of(spelling);
}

Tokenizer::Encoder::Encoder(const Tokenizer& tokenizer, std::string name,
                            std::function<void(Token)> take)
    : rules_(tokenizer.rules_), name_(std::move(name)), take_(std::move(take)) {
  if (!rules_) return;
  first_ = bpe::merging(*rules_, take_);
  if (rules_->words) first_ = bpe::splitting(*rules_->words, std::move(first_));
  if (rules_->add_prefix_space) first_ = bpe::prefixing(std::move(first_));
  for (const bpe::Split& split : rules_->splits | std::views::reverse)
    first_ = bpe::splitting(split, std::move(first_));
  for (const std::vector<bpe::AddedToken>& group : rules_->added | std::views::reverse)
    if (!group.empty()) first_ = bpe::extracting(group, take_, std::move(first_));
}

Tokenizer::Encoder::~Encoder() = default;

void Tokenizer::Encoder::write(std::string_view part) {
  if (!rules_) {
    for (const unsigned char byte : part) take_(byte);
    return;
  }
  for (std::size_t at = 0; at < part.size(); at += part_bytes) {
    pending_ += part.substr(at, part_bytes);
    const std::string_view valid = valid_utf8_start(pending_);
    if (pending_.size() - valid.size() >= longest_character)
      refuse_encoding(passed_ + std::ssize(valid));
    pass(valid, false);
    pending_.erase(0, valid.size());
  }
}

void Tokenizer::Encoder::finish() {
  if (!rules_) return;
  if (!pending_.empty()) refuse_encoding(passed_);
  pass({}, true);
  passed_ = 0;
}

void Tokenizer::Encoder::pass(std::string_view characters, bool last) {
  passed_ += std::ssize(characters);
  try {
    first_->write(characters, last);
  } catch (const bpe::Unencodable& fault) {
    throw InputError(
        std::format("{} cannot be tokenized: before byte {}, {}", name_, passed_, fault.what()));
  }
}

void Tokenizer::Encoder::refuse_encoding(Bytes offset) const {
  throw InputError(std::format("{} is not valid UTF-8 at byte {}; the tokenizer reads only UTF-8",
                               name_, offset));
}

}  // namespace snug::data
