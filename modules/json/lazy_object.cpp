module;
#include <algorithm>
#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <cstddef>
#include <format>
#include <map>
#include <string>
#include <string_view>
#include <vector>

module snug.json;

namespace snug::json {
namespace {

constexpr Bytes longest_read_member = 16 * kib;
constexpr Index most_read_values = 100'000;

/// Finds where values end. It checks nothing inside them, so it passes what Boost would refuse.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}

  /// What is left after white space and comments.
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

  bool take(char letter) {
    const bool found = rest().starts_with(letter);
    if (found) ++at_;
    return found;
  }

  /// The next value. Adds it and the values inside it to `count`.
  std::string_view value(Index& count) {
    const char* const first = rest().data();
    for (Index depth = 0;;) {
      if (take('{') || take('[')) {
        ++depth;
        ++count;
      } else if (depth > 0 && (take('}') || take(']'))) {
        --depth;
      } else if (depth == 0 || !(take(',') || take(':'))) {
        skip_scalar();
        if (depth == 0 || !rest().starts_with(':')) ++count;
      }
      if (depth == 0) return {first, text_.data() + at_};
    }
  }

  void require(bool holds) const {
    if (holds) return;
    fail(at_ == text_.size() ? "not valid JSON (incomplete JSON)"
                             : "not valid JSON (syntax error)");
  }
  [[noreturn]] void fail(std::string_view fault) const { fail_at(text_, at_, fault); }

 private:
  void skip_scalar() {
    const std::string_view text = rest();
    std::size_t size = text.find_first_of(" \t\r\n,:[]{}\"/");
    if (text.starts_with('"')) {
      for (size = 1; size < text.size() && text[size] != '"'; ++size)
        if (text[size] == '\\') ++size;
      ++size;
    }
    require(size > 0 && !text.empty());
    at_ += std::min(size, text.size());
  }

  std::string_view text_;
  std::size_t at_ = 0;
};

Field field_of(std::string_view text, const std::string& where) try {
  if (std::ssize(text) > longest_read_member)
    throw InputError(std::format("it is longer than {} KiB", longest_read_member / kib));
  const bool non_finite = text == "NaN" || text == "Infinity" || text == "-Infinity";
  return Field(non_finite ? Value(std::stod(std::string(text))) : parse_value(text), where);
} catch (const InputError& error) {
  return Field::unread(error.what(), where);
}

/// Python tells a float from an integer by its spelling, and people read the file too.
std::string pretty(const Value& value, const std::string& indent = "  ") {
  std::string text;
  if (value.is_double() && std::isfinite(value.get_double())) {
    text = std::format("{}", value.get_double());
    return text.find_first_of(".e") == std::string::npos ? text + ".0" : text;
  }
  if (value.is_array())
    for (const Value& item : value.get_array())
      text += (text.empty() ? "[" : ", ") + pretty(item, indent);
  if (value.is_object())
    for (const auto& member : value.get_object())
      text += std::format("{}\n{}  {}: {}", text.empty() ? '{' : ',', indent,
                          pretty(Value(member.key())), pretty(member.value(), indent + "  "));
  if (text.empty()) return boost::json::serialize(value);
  return text + (value.is_array() ? "]" : "\n" + indent + "}");
}

/// As it was written, unless that has comments or trailing commas, which other programs refuse.
std::string portable(const std::string& text) {
  const Field field = field_of(text, "");
  boost::system::error_code loose;
  if (field.is(Kind::List) || field.is(Kind::Object)) boost::json::parse(text, loose);
  return loose ? pretty(field.value()) : text;
}

}  // namespace

LazyObject::LazyObject(std::string_view text) {
  require_text(text);
  Scanner scanner(text);
  if (!scanner.take('{')) scanner.fail("it must hold a JSON object");
  for (Index values = 0; !scanner.take('}');) {
    Index count = 0;
    scanner.require(scanner.rest().starts_with('"'));
    const std::string_view quoted = scanner.value(count);
    scanner.require(scanner.take(':'));
    const std::string_view member = scanner.value(count = 0);
    scanner.require(scanner.take(',') || scanner.rest().starts_with('}'));
    values += std::ssize(member) > longest_read_member ? 1 : count;
    if (values > most_read_values)
      throw InputError(std::format("its keys of up to {} KiB have more than {} values",
                                   longest_read_member / kib, most_read_values));
    const Field key = field_of(quoted, "");
    const std::string name = key.is(Kind::String) ? key.string() : std::string(quoted);
    if (members_.insert_or_assign(name, member).second) keys_.push_back(name);
  }
  if (!scanner.rest().empty()) scanner.fail("not valid JSON (text after the end)");
}

Field LazyObject::operator[](const std::string& key) const {
  return has(key) ? field_of(members_.at(key), prefix + key) : Field(Value(), prefix + key);
}

LazyObject LazyObject::object(const std::string& key) const {
  if (!(*this)[key]) return {};
  LazyObject inner = in_context(prefix + key, [&] { return LazyObject(members_.at(key)); });
  inner.prefix = prefix + key + '.';
  return inner;
}

void LazyObject::set(const std::string& key, const Value& value) {
  if (members_.insert_or_assign(key, pretty(value)).second) keys_.push_back(key);
}

void LazyObject::erase(const std::string& key) {
  members_.erase(key);
  std::erase(keys_, key);
}

std::string LazyObject::text() const {
  std::string file;
  for (const std::string& key : keys_)
    file +=
        (file.empty() ? "\n  " : ",\n  ") + pretty(Value(key)) + ": " + portable(members_.at(key));
  return "{" + file + "\n}\n";
}

}  // namespace snug::json
