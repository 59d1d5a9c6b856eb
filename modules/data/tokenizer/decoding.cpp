module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tokenizer;

import :config;
import :decoding;
import :regex;
import :rules;
import :stages;
import :steps;
import :vocabulary;

namespace snug::data::tokenization {
namespace {

bool is_utf8(std::string_view text) { return valid_utf8_start(text).size() == text.size(); }

/// How many bytes at the start of `text` could begin a character, or 1.
std::size_t unfinished_size(std::string_view text) {
  std::size_t size = std::min<std::size_t>(text.size(), 3);
  while (size > 1 &&
         valid_utf8_start(std::string(text.substr(0, size)) + "\x80\x80").size() <= size)
    --size;
  return size;
}

/// With one U+FFFD for each unfinished character and each stray byte.
std::string repaired(std::string_view bytes) {
  std::string text;
  for (;;) {
    const std::string_view valid = valid_utf8_start(bytes);
    text += valid;
    bytes.remove_prefix(valid.size());
    if (bytes.empty()) return text;
    text += "\uFFFD";
    bytes.remove_prefix(unfinished_size(bytes));
  }
}

std::string replaced(std::string_view text, const Regex& regex, std::string_view content) try {
  if (!is_utf8(text)) return std::string(text);  // a byte that is part of a character
  std::string result;
  for (Matcher matcher(regex); !text.empty();) {
    const auto [first, end] = matcher.find(text, true);
    result += text.substr(0, first);
    if (end > first) result += content;
    check_length(result);
    text.remove_prefix(end);
  }
  return result;
} catch (const Unencodable& fault) {
  throw InputError(std::format("a token cannot be decoded: {}", fault.what()));
}

/// Returns how many more it may take, which is none once other text has come.
std::size_t strip_left(std::string& piece, std::string_view content, std::size_t most) {
  std::size_t at = 0;
  for (; most > 0 && std::string_view(piece).substr(at).starts_with(content); --most)
    at += content.size();
  piece.erase(0, at);
  return piece.empty() ? most : 0;
}

void strip_right(std::string& piece, std::string_view content, std::size_t most) {
  for (; most > 0 && piece.ends_with(content); --most) piece.resize(piece.size() - content.size());
}

/// Like `tokenizers`, this cleans up within one token and the space before it.
void join_word_piece(std::string& piece, const FromWordPiece& step, bool is_first) {
  using Change = std::pair<std::string_view, std::string_view>;
  static constexpr auto cleanups = std::to_array<Change>({{" .", "."},
                                                          {" ?", "?"},
                                                          {" !", "!"},
                                                          {" ,", ","},
                                                          {" ' ", "'"},
                                                          {" n't", "n't"},
                                                          {" 'm", "'m"},
                                                          {" do not", " don't"},
                                                          {" 's", "'s"},
                                                          {" 've", "'ve"},
                                                          {" 're", "'re"}});
  if (!is_first)
    piece = piece.starts_with(step.prefix) ? piece.substr(step.prefix.size()) : " " + piece;
  if (!step.cleanup) return;
  for (const auto& [from, to] : cleanups)
    for (std::size_t at = 0; (at = piece.find(from, at)) != std::string::npos; at += to.size())
      piece.replace(at, from.size(), to);
}

template <class... Cases>
struct Overloads : Cases... {
  using Cases::operator()...;
};

}  // namespace

Decoding::Decoding(const Rules& rules, bool continues) : rules_(rules), is_first_(!continues) {
  for (const DecoderStep& step : rules.steps.decoders) {
    const auto* const strip = std::get_if<StripText>(&step);
    strippable_.push_back(strip && !continues ? strip->left : 0);
  }
}

std::string Decoding::next(Token token) {
  return decode(spelling_of(token), !rules_.vocabulary.spelling(token).empty());
}

std::string Decoding::all(std::span<const Token> tokens) {
  const bool falls_back = std::ranges::any_of(rules_.steps.decoders, [](const DecoderStep& step) {
    return std::holds_alternative<FromByteFallback>(step);
  });
  std::string text;
  while (!tokens.empty()) {
    std::string bytes;
    std::size_t run = 0;
    for (; falls_back && run < tokens.size(); ++run) {
      const std::string spelling = spelling_of(tokens[run]);
      const std::optional<char> byte = fallback_byte(spelling);
      if (byte) bytes += *byte;
      if (!byte && !spelling.empty()) break;
    }
    run = std::max<std::size_t>(run, 1);
    if (is_utf8(bytes))
      for (const Token token : tokens.first(run)) text += next(token);
    else
      for (std::size_t i = 0; i < bytes.size(); ++i) text += decode("\uFFFD", false);
    tokens = tokens.subspan(run);
  }
  return repaired(text);
}

std::string Decoding::spelling_of(Token token) const {
  const AddedToken* const added = rules_.find_added(token);
  if (!added) return std::string(rules_.vocabulary.spelling(token));
  return added->normalized ? normalized(rules_.steps.normalizers, added->content) : added->content;
}

std::string Decoding::decode(std::string piece, bool is_in_vocabulary) {
  if (piece.empty()) return piece;
  for (std::size_t i = 0; i < strippable_.size(); ++i)
    std::visit(
        Overloads{[&](const Replace& step) { piece = replaced(piece, step.regex, step.content); },
                  [&](FromByteLevel /*step*/) {
                    // `tokenizers` takes the "é" of an added token for a byte too, and garbles it.
                    if (is_in_vocabulary) piece = bytes_of(piece);
                  },
                  [&](FromByteFallback /*step*/) {
                    if (const std::optional<char> byte = fallback_byte(piece)) piece = *byte;
                  },
                  [&](const FromMetaspace& step) {
                    piece =
                        replaced(piece, step.replacement, is_first_ && step.prepended ? "" : " ");
                  },
                  [&](JoinWithSpaces /*step*/) { piece.insert(0, is_first_ ? "" : " "); },
                  [&](const FromWordPiece& step) { join_word_piece(piece, step, is_first_); },
                  [&](const StripToken& step) {
                    strip_left(piece, step.content, step.left);
                    strip_right(piece, step.content, step.right);
                  },
                  [&](const StripText& step) {
                    strippable_[i] = strip_left(piece, step.content, strippable_[i]);
                  }},
        rules_.steps.decoders[i]);
  is_first_ = false;
  return piece;
}

}  // namespace snug::data::tokenization
