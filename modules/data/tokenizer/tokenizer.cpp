module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.tokenizer;

import :config;
import :decoding;
import :rules;
import :stages;
import :vocabulary;

namespace snug::data {
namespace {

constexpr std::size_t part_bytes = 32768;
constexpr std::size_t longest_character = 4;

std::string byte_of(Token token) {
  return token >= 0 && token < 256 ? std::string{static_cast<char>(token)} : "";
}

tokenization::Rules rules_in(const std::filesystem::path& path) {
  std::error_code absent;
  const auto name = std::filesystem::is_directory(path, absent) ? path / "tokenizer.json" : path;
  const bool in_folder = name.filename() == "tokenizer.json";
  if (const auto list = name.parent_path() / "vocab.txt";
      in_folder && !std::filesystem::exists(name, absent) && std::filesystem::exists(list, absent))
    return tokenization::read_listed_rules(File::open(list),
                                           tokenization::read_config(name.parent_path()));
  if (in_folder) refuse_unconverted_tokenizer(name.parent_path());
  const File file = File::open(name);
  return tokenization::read_rules(
      file, in_folder ? tokenization::read_config(name.parent_path()) : tokenization::Config());
}

}  // namespace

void refuse_unconverted_tokenizer(const std::filesystem::path& folder) {
  std::error_code absent;
  if (std::filesystem::exists(folder / "tokenizer.json", absent)) return;
  for (const char* name : {"tokenizer.model", "vocab.json", "tekken.json"})
    if (std::filesystem::exists(folder / name, absent))
      throw InputError(std::format(
          "{} is not read, and there is no tokenizer.json beside it; to make one, install "
          "transformers, sentencepiece and protobuf, and run this in that folder: python -c \"from "
          "transformers import AutoTokenizer; "
          "AutoTokenizer.from_pretrained('.').backend_tokenizer.save('tokenizer.json')\"",
          (folder / name).string()));
}

Tokenizer::Tokenizer(const std::filesystem::path& path)
    : rules_(std::make_shared<const tokenization::Rules>(rules_in(path))) {}

Index Tokenizer::size() const { return rules_ ? rules_->size : 256; }

std::vector<Token> Tokenizer::leading() const {
  return rules_ ? rules_->leading : std::vector<Token>();
}

std::vector<Token> Tokenizer::trailing() const {
  return rules_ ? rules_->trailing : std::vector<Token>();
}

Layout Tokenizer::single_layout() const {
  return rules_ ? rules_->single : tokenization::bare_layout(1);
}

Layout Tokenizer::pair_layout() const {
  return rules_ ? rules_->pair : tokenization::bare_layout(2);
}

bool Tokenizer::truncates_left() const { return rules_ && rules_->truncates_left; }

std::optional<Token> Tokenizer::eos_token() const { return rules_ ? rules_->eos : std::nullopt; }

std::optional<std::string> Tokenizer::added_text(Token token) const {
  const tokenization::AddedToken* const added = rules_ ? rules_->find_added(token) : nullptr;
  return added ? std::optional(added->content) : std::nullopt;
}

Tokenizer Tokenizer::with_end_token(Token token) const {
  Tokenizer copy = *this;
  copy.ends_.push_back(token);
  return copy;
}

bool Tokenizer::is_end(Token token) const { return std::ranges::count(ends_, token) > 0; }

bool Tokenizer::is_space(Token token) const {
  const bool white = rules_ ? std::ranges::binary_search(rules_->spaces, token)
                            : tokenization::is_white_space(byte_of(token));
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

std::string Tokenizer::decode(std::span<const Token> tokens, bool continues) const {
  if (rules_) return tokenization::Decoding(*rules_, continues).all(tokens);
  std::string text;
  for (const Token token : tokens) text += byte_of(token);
  return text;
}

Tokenizer::Decoder::Decoder(const Tokenizer& tokenizer, bool continues)
    : rules_(tokenizer.rules_),
      decoding_(rules_ ? std::make_unique<tokenization::Decoding>(*rules_, continues) : nullptr) {}

Tokenizer::Decoder::Decoder(Decoder&&) noexcept = default;
Tokenizer::Decoder& Tokenizer::Decoder::operator=(Decoder&&) noexcept = default;
Tokenizer::Decoder::~Decoder() = default;

std::string Tokenizer::Decoder::next(Token token) {
  return decoding_ ? decoding_->next(token) : byte_of(token);
}

Tokenizer::Encoder::Encoder(const Tokenizer& tokenizer, std::string name,
                            std::function<void(Token)> take)
    : rules_(tokenizer.rules_), name_(std::move(name)), take_(std::move(take)) {
  if (rules_) pipeline_ = std::make_unique<tokenization::Pipeline>(*rules_, std::ref(take_));
}

Tokenizer::Encoder::~Encoder() = default;

void Tokenizer::Encoder::follow(Token last) {
  if (rules_)
    pipeline_->start_at(rules_->find_added(last) ? tokenization::Place::Later
                                                 : tokenization::Place::Following);
}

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
    pipeline_->write(characters, last);
  } catch (const tokenization::Unencodable& fault) {
    throw InputError(
        std::format("{} cannot be tokenized: before byte {}, {}", name_, passed_, fault.what()));
  }
}

void Tokenizer::Encoder::refuse_encoding(Bytes offset) const {
  throw InputError(std::format("{} is not valid UTF-8 at byte {}; the tokenizer reads only UTF-8",
                               name_, offset));
}

}  // namespace snug::data
