// Boost.JSON reads each string, number and literal, and this file the brackets between them.
// Boost's own tree would lose repeated keys and the spelling of numbers, and its event parser is
// slow to compile.
module;
#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.config;

import :json;

namespace snug::config {
namespace {

namespace json = boost::json;
using Kind = Json::Kind;

constexpr Index most_values = 2'000'000;
constexpr Index most_keys = 10'000;
constexpr Index most_items = 200'000;
constexpr Bytes longest_string = 64 * kib;

// Of a model folder's file.
constexpr Bytes longest_read_member = 16 * kib;
constexpr Index most_read_values = 100'000;

Json number_of(const json::value& value, std::string_view spelling) {
  Json number{.kind = Kind::Number, .text = std::string(spelling)};
  number.number = value.to_number<double>();
  if (value.is_int64())
    number.integer = value.get_int64();
  else if (std::abs(number.number) <= 0x1p53 && number.number == std::floor(number.number))
    number.integer = static_cast<std::int64_t>(number.number);  // such as 1e4
  return number;
}

/// A position in a text, which passes over white space and comments.
class Cursor {
 public:
  explicit Cursor(std::string_view text) : text_(text) {}

  bool sees(char letter) { return rest().starts_with(letter); }

  bool take(char letter) {
    const bool found = sees(letter);
    if (found) ++at_;
    return found;
  }

  void expect(char letter) {
    if (!take(letter)) fail_syntax();
  }

  /// Whether another item comes before `close`. Takes the comma, or else the bracket.
  bool has_item(char close, bool first) {
    if (!first && !sees(close)) expect(',');
    return !take(close);
  }

  /// The next string, number or literal, unchecked.
  std::string_view scalar() {
    const std::string_view text = rest();
    std::size_t size = text.find_first_of(" \t\r\n,:[]{}\"/");
    if (text.starts_with('"')) {
      for (size = 1; size < text.size() && text[size] != '"'; ++size)
        if (text[size] == '\\') ++size;
      ++size;
    }
    const std::string_view found = text.substr(0, size);
    if (found.empty()) fail_syntax();
    at_ += found.size();
    return found;
  }

  std::string_view key() {
    if (!sees('"')) fail_syntax();
    return scalar();
  }

  /// The next value of any kind, of which only the brackets are counted.
  std::string_view value() {
    const char* const first = rest().data();
    for (Index depth = 0;;) {
      if (take('{') || take('['))
        ++depth;
      else if (depth > 0 && (take('}') || take(']')))
        --depth;
      else if (depth == 0 || !(take(',') || take(':')))
        scalar();
      if (depth == 0) return {first, text_.data() + at_};
    }
  }

  void finish() {
    if (!rest().empty()) fail("not valid JSON (text after the end)");
  }

  /// The fault lies `back` bytes before the position.
  [[noreturn]] void fail(std::string_view fault, std::size_t back = 0) const {
    const std::string_view before = text_.substr(0, at_ - back);
    throw InputError(std::format("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                                 before.size() - before.rfind('\n'), fault));
  }

 private:
  [[noreturn]] void fail_syntax() const {
    fail(at_ == text_.size() ? "not valid JSON (incomplete JSON)"
                             : "not valid JSON (syntax error)");
  }

  std::string_view rest() {
    for (;;) {
      at_ = std::min(text_.find_first_not_of(" \t\r\n", at_), text_.size());
      const std::string_view text = text_.substr(at_);
      const std::size_t block_end = text.starts_with("/*") ? text.find("*/", 2) : 0;
      if (text.starts_with("//"))
        at_ += std::min(text.find_first_of("\r\n"), text.size());
      else if (block_end > 0 && block_end < text.size())
        at_ += block_end + 2;
      else
        return text;
    }
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

class Parser {
 public:
  /// Unless it `keeps` the values, it only checks them.
  Parser(std::string_view text, bool keeps) : cursor_(text), keeps_(keeps) {}

  Json document() {
    Json root = value(0);
    cursor_.finish();
    return root;
  }

 private:
  Json value(std::size_t depth) {
    if (++values_ > most_values)
      throw InputError(std::format("it has more than {} values", most_values));
    if (!cursor_.sees('{') && !cursor_.sees('[')) return decode(cursor_.scalar());
    if (depth == most_depth)
      cursor_.fail(
          std::format("not valid JSON for Snug, since it nests more than {} deep", most_depth));
    return cursor_.sees('{') ? object(depth + 1) : list(depth + 1);
  }

  Json object(std::size_t depth) {
    Json result{.kind = Kind::Object};
    std::set<std::string> keys;
    const std::size_t parent = path_.size();
    for (cursor_.expect('{'); cursor_.has_item('}', keys.empty()); path_.resize(parent)) {
      if (std::ssize(keys) == most_keys)
        cursor_.fail(std::format("an object has more than {} keys", most_keys));
      std::string key = decode(cursor_.key()).text;
      path_.append(parent > 0 ? "." : "").append(key);
      if (!keys.insert(key).second) throw InputError("the key " + path_ + " is repeated");
      cursor_.expect(':');
      Json member = value(depth);
      member.key = std::move(key);
      if (keeps_) result.items.push_back(std::move(member));
    }
    return result;
  }

  Json list(std::size_t depth) {
    Json result{.kind = Kind::List};
    const std::size_t parent = path_.size();
    cursor_.expect('[');
    for (Index index = 0; cursor_.has_item(']', index == 0); ++index, path_.resize(parent)) {
      if (index == most_items)
        cursor_.fail(std::format("a list has more than {} items", most_items));
      path_.append("[").append(std::to_string(index)).append("]");
      Json item = value(depth);
      if (keeps_) result.items.push_back(std::move(item));
    }
    return result;
  }

  Json decode(std::string_view scalar) const {
    json::parse_options options;
    options.numbers = json::number_precision::precise;
    options.allow_invalid_utf8 = true;
    boost::system::error_code error;
    const json::value value = json::parse(scalar, error, {}, options);
    if (error) cursor_.fail(std::format("not valid JSON ({})", error.message()), scalar.size());
    if (value.is_null()) return {};
    if (value.is_bool()) return {.kind = Kind::Boolean, .number = value.get_bool() ? 1.0 : 0.0};
    if (value.is_number()) return number_of(value, scalar);
    if (std::ssize(value.get_string()) > longest_string)
      cursor_.fail(std::format("a string is longer than {} KiB", longest_string / kib),
                   scalar.size());
    return {.kind = Kind::String, .text = std::string(value.get_string())};
  }

  Cursor cursor_;
  bool keeps_;
  Index values_ = 0;
  std::string path_;  ///< of the value that is being read
};

void require_text(std::string_view text) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) throw InputError("it is empty");
}

Json parse_member(std::string_view text) {
  if (std::ssize(text) > longest_read_member)
    throw InputError(std::format("it is longer than {} KiB", longest_read_member / kib));
  return Parser(text, /*keeps=*/true).document();
}

Json member_or_unread(std::string_view text) try {
  return parse_member(text);
} catch (const InputError&) {
  return {.kind = Kind::Unread, .text = std::string(text)};
}

Index count_values(const Json& json) {
  Index count = 1;
  for (const Json& item : json.items) count += count_values(item);
  return count;
}

}  // namespace

Json parse_json(std::string_view text, Bytes most) {
  require_size(std::ssize(text), most);
  require_text(text);
  // A tree takes up to sixty times the memory of its text, so none is built that is then refused.
  Parser(text, /*keeps=*/false).document();
  return Parser(text, /*keeps=*/true).document();
}

Json parse_model_file(std::string_view text) {
  require_text(text);
  Cursor cursor(text);
  if (!cursor.take('{')) cursor.fail("it must hold a JSON object");
  Json file{.kind = Kind::Object};
  std::map<std::string, std::size_t> positions;
  for (Index values = 0; cursor.has_item('}', values == 0);) {
    const std::string key = member_or_unread(cursor.key()).text;
    cursor.expect(':');
    Json member = member_or_unread(cursor.value());
    member.key = key;
    values += count_values(member);
    if (values > most_read_values)
      throw InputError(std::format("its keys of up to {} KiB have more than {} values",
                                   longest_read_member / kib, most_read_values));
    const auto [position, is_new] = positions.try_emplace(key, file.items.size());
    (is_new ? file.items.emplace_back() : file.items[position->second]) = std::move(member);
  }
  cursor.finish();
  return file;
}

std::string flaw_of(const Json& unread) try {
  parse_member(unread.text);
  return {};
} catch (const InputError& error) {
  return error.what();
}

}  // namespace snug::config
