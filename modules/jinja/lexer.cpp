// Jinja's lexer with trim_blocks and lstrip_blocks, and without keep_trailing_newline.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :literals;
import :strings;
import :syntax;
import snug.streams;

namespace snug::jinja {
namespace {

using Type = Token::Type;

/// With line feeds for all line ends, and without the last.
std::string normalized(std::string_view source) {
  std::string text;
  for (std::size_t at = 0; at < source.size(); ++at)
    if (!source.substr(at).starts_with("\r\n")) text += source[at] == '\r' ? '\n' : source[at];
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

bool take(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

/// Passes over `end`, which closes a tag, with its sign and the white space that goes with it.
bool take_close(std::string_view& text, std::string_view end) {
  const bool is_block = end != "}}";
  std::string_view rest = text;
  const bool strips = take(rest, "-");
  const bool keeps = !strips && is_block && take(rest, "+");
  if (!take(rest, end)) return false;
  if (strips) rest = strip_start(rest);
  if (!strips && !keeps && is_block) take(rest, "\n");
  text = rest;
  return true;
}

/// What follows the name, if the text starts with a block tag of that name.
std::optional<std::string_view> after_tag_name(std::string_view text, std::string_view name) {
  if (!take(text, "{%")) return std::nullopt;
  if (!take(text, "-")) take(text, "+");
  text = strip_start(text);
  return take(text, name) ? std::optional(strip_start(text)) : std::nullopt;
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source), rest_(source) {}

  std::vector<Token> run() && {
    while (!rest_.empty()) {
      read_text(next_tag());
      if (rest_.starts_with("{#"))
        skip_comment();
      else if (!rest_.empty() && !read_raw())
        read_tag();
    }
    add(Type::End, "");
    return std::move(tokens_);
  }

 private:
  std::size_t offset() const { return source_.size() - rest_.size(); }

  int line() {
    line_ +=
        static_cast<int>(std::ranges::count(source_.substr(counted_, offset() - counted_), '\n'));
    counted_ = offset();
    return line_;
  }

  void add(Type type, Value value) {
    if (tokens_.size() == limits::tokens)
      refuse_at(line(), std::format("the template has more than {} tokens", limits::tokens));
    tokens_.push_back({type, line(), std::move(value)});
  }

  std::size_t next_tag() const {
    for (std::size_t at = 0; at + 1 < rest_.size(); ++at)
      if (rest_[at] == '{' && std::string_view("{%#").find(rest_[at + 1]) != npos) return at;
    return rest_.size();
  }

  /// The text before a tag, less the white space that the tag removes.
  void read_text(std::size_t size) {
    std::string_view text = rest_.substr(0, size);
    const std::string_view tag = rest_.substr(size, 3);
    const std::size_t last_line = text.rfind('\n') + 1;
    const bool starts_line = last_line > 0 || offset() == 0 || source_[offset() - 1] == '\n';
    if (tag.ends_with('-'))
      text = strip_end(text);
    else if (!tag.empty() && !tag.starts_with("{{") && !tag.ends_with('+') && starts_line &&
             strip(text.substr(last_line)).empty())
      text = text.substr(0, last_line);
    if (!text.empty()) add(Type::Text, Value(text));
    rest_.remove_prefix(size);
  }

  void skip_opening() {
    rest_.remove_prefix(2);
    if (!take(rest_, "-")) take(rest_, "+");
  }

  void skip_comment() {
    const int first_line = line();
    skip_opening();
    while (!take_close(rest_, "#}")) {
      if (rest_.empty()) refuse_at(first_line, "a comment is not closed");
      rest_.remove_prefix(1);
    }
  }

  bool read_raw() {
    auto body = after_tag_name(rest_, "raw");
    if (!body || !(take(*body, "%}") || take_close(*body, "%}"))) return false;
    rest_ = *body;
    for (std::size_t at = rest_.find("{%"); at != npos; at = rest_.find("{%", at + 1)) {
      auto after = after_tag_name(rest_.substr(at), "endraw");
      if (!after || !take_close(*after, "%}")) continue;
      read_text(at);
      rest_ = *after;
      return true;
    }
    refuse_at(line(), "'raw' has no 'endraw'");
  }

  void read_tag() {
    const bool prints = rest_.starts_with("{{");
    const int first_line = line();
    add(prints ? Type::PrintOpen : Type::BlockOpen, Value(rest_.substr(0, 2)));
    skip_opening();
    const std::string_view end = prints ? "}}" : "%}";
    for (braces_ = 0;; read_token()) {
      rest_ = strip_start(rest_);
      if (rest_.empty()) refuse_at(first_line, std::format("a tag is not closed by '{}'", end));
      if (std::string_view after = rest_; braces_ <= 0 && take_close(after, end)) {
        add(Type::Close, Value(end));
        rest_ = after;
        return;
      }
    }
  }

  void read_token() {
    const char32_t first = code_of(first_character(rest_));
    if (first == '"' || first == '\'')
      add(Type::Literal, take_string(rest_, line()));
    else if (first >= '0' && first <= '9')
      add(Type::Literal, take_number(rest_, source_[offset() - 1] == '.', line()));
    else if (first == '_' || is_letter(first))
      read_name();
    else
      add(Type::Symbol, Value(take_symbol()));
  }

  std::string_view take_symbol() {
    for (const std::string_view symbol : {"//", "**", "==", "!=", "<=", ">="})
      if (take(rest_, symbol)) return symbol;
    const std::string_view symbol = take_character(rest_);
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(symbol) == npos)
      refuse_at(line(), std::format("unexpected character '{}'", symbol));
    if (symbol == "{" || symbol == "}") braces_ += symbol == "{" ? 1 : -1;
    return symbol;
  }

  void read_name() {
    const std::string_view start = rest_;
    for (char32_t code = '_'; code == '_' || is_letter(code) || is_digit(code);
         code = code_of(first_character(rest_)))
      take_character(rest_);
    add(Type::Name, Value(start.substr(0, start.size() - rest_.size())));
  }

  std::string_view source_;
  std::string_view rest_;
  std::vector<Token> tokens_;
  int braces_ = 0;  ///< open in this tag; while any is, "}}" closes dicts
  int line_ = 1;
  std::size_t counted_ = 0;  ///< the offset that `line_` is for
};

}  // namespace

void refuse_at(int line, std::string_view why) {
  throw InputError(std::format("line {}: {}", line, why));
}

std::vector<Token> tokenize(std::string_view source) {
  if (std::ssize(source) > limits::source)
    throw InputError(std::format("the template is larger than {} KiB", limits::source / kib));
  const std::string text = normalized(source);
  if (const std::string_view valid = data::valid_utf8_start(text); valid.size() < text.size())
    refuse_at(1 + static_cast<int>(std::ranges::count(valid, '\n')), "the text is not UTF-8");
  return Lexer(text).run();
}

}  // namespace snug::jinja
