module;
#include <algorithm>
#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :meter;
import :runtime;
import :strings;

namespace snug::jinja {
namespace {

/// A count that is absent or negative sets no limit.
Index limit_of(const Value& count) {
  return given(count) && count.integer() >= 0 ? count.integer() : std::numeric_limits<Index>::max();
}

template <auto Strip>
Value stripped(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind("chars");
  const std::string_view text =
      Strip(self.string(), given(characters) ? Characters(characters.string()) : std::nullopt);
  return text.size() == self.string().size() ? self : Value(std::string(text), self.form());
}

template <auto Change>
Value changed(const Value& self, const Arguments& /*arguments*/) {
  return {Change(self.string()), self.form()};
}

std::string titled(std::string_view text) {
  Writer out;
  while (!text.empty()) {
    // A word is a run of cased letters, and what ends it.
    const std::string_view start = text;
    for (char32_t code = 'a'; !text.empty() && (is_lower(code) || is_upper(code));)
      code = code_of(take_character(text));
    out << capitalized(start.substr(0, start.size() - text.size()));
  }
  return out.take();
}

template <auto... Tests>
Value all_are(const Value& self, const Arguments& /*arguments*/) {
  for (std::string_view rest = self.string(); !rest.empty(); spend())
    if (const char32_t code = code_of(take_character(rest)); !(Tests(code) || ...)) return false;
  return self.is_true();
}

template <auto Wanted, auto Unwanted>
Value has_case(const Value& self, const Arguments& /*arguments*/) {
  bool found = false;
  for (std::string_view rest = self.string(); !rest.empty(); spend()) {
    const char32_t code = code_of(take_character(rest));
    if (Unwanted(code)) return false;
    found = found || Wanted(code);
  }
  return found;
}

Value between(const Value& text, const Value& start, const Value& end) {
  if (!given(start) && !given(end)) return text;
  return slice_of(text, given(start) ? start : nullptr, given(end) ? end : nullptr, nullptr);
}

template <bool AtEnd>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto [affixes, start, end] = arguments.bind("affix", "start", "end");
  const Value text = between(self, start, end);
  const auto matches = [&](const Value& affix) {
    spend_on(affix.string());
    return AtEnd ? text.string().ends_with(affix.string())
                 : text.string().starts_with(affix.string());
  };
  return affixes.form() == Form::Tuple ? std::ranges::any_of(affixes.list(), matches)
                                       : matches(affixes);
}

template <bool AtEnd>
Value without_affix(const Value& self, const Arguments& arguments) {
  const std::size_t size = arguments.bind("affix")[0].string().size();
  if (!has_affix<AtEnd>(self, arguments).is_true()) return self;
  return self.string().substr(AtEnd ? 0 : size, self.string().size() - size);
}

template <auto Find, bool Required>
Value position(const Value& self, const Arguments& arguments) {
  const auto [part, start, end] = arguments.bind("sub", "start", "end");
  const Value text = between(self, start, end);
  const std::size_t at = Find(text.string(), part.string());
  if (at == npos && Required) throw InputError("the substring is not found");
  if (at == npos) return -1;
  const Index skipped = given(start) ? length_of(between(self, 0, start)) : 0;
  return skipped + count_characters(std::string_view(text.string()).substr(0, at));
}

Value count(const Value& self, const Arguments& arguments) {
  const auto [part, start, end] = arguments.bind("sub", "start", "end");
  const Value text = between(self, start, end);
  if (part.string().empty()) return length_of(text) + 1;
  Index found = 0;
  std::string_view rest = text.string();
  for (std::size_t at = 0; (at = find_first(rest, part.string())) != npos; ++found)
    rest.remove_prefix(at + part.string().size());
  return found;
}

Value replace(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, most] = arguments.bind("old", "new", "count");
  std::string_view rest = self.string();
  Writer out;
  for (Index left = limit_of(most), at = 0; left > 0; --left, ++at) {
    // An empty string is found before each character, and at the end.
    if (old.string().empty() && at > 0) {
      if (rest.empty()) break;
      out << take_character(rest);
    }
    const std::size_t found = find_first(rest, old.string());
    if (found == npos) break;
    out << rest.substr(0, found) << replacement.string();
    rest.remove_prefix(found + old.string().size());
  }
  return (out << rest).take();
}

/// Removes the first or the last word from a text that has no white space at that end.
template <bool FromEnd>
std::string_view take_word(std::string_view& text) {
  const std::string_view whole = text;
  for (; !text.empty(); spend()) {
    const std::string_view character = FromEnd ? last_character(text) : first_character(text);
    if (is_space(code_of(character))) break;
    text = text.substr(FromEnd ? 0 : character.size(), text.size() - character.size());
  }
  return whole.substr(FromEnd ? text.size() : 0, whole.size() - text.size());
}

/// Removes the first or the last piece with its separator. None if there is no separator.
template <bool FromEnd>
std::optional<std::string_view> take_piece(std::string_view& text, std::string_view separator) {
  if (separator.empty()) throw InputError("the separator is empty");
  const std::size_t at = FromEnd ? find_last(text, separator) : find_first(text, separator);
  if (at == npos) return std::nullopt;
  const std::string_view before = text.substr(0, at);
  const std::string_view after = text.substr(at + separator.size());
  text = FromEnd ? before : after;
  return FromEnd ? after : before;
}

template <bool FromEnd>
Value split(const Value& self, const Arguments& arguments) {
  const auto [separator, most] = arguments.bind("sep", "maxsplit");
  const auto trimmed = FromEnd ? strip_end : strip_start;
  std::string_view rest = given(separator) ? self.string() : trimmed(self.string(), {});
  Collector all;
  for (Index left = limit_of(most); left > 0 && !rest.empty(); --left) {
    const auto piece =
        given(separator) ? take_piece<FromEnd>(rest, separator.string()) : take_word<FromEnd>(rest);
    if (!piece) break;
    all.add(Value(*piece));
    if (!given(separator)) rest = trimmed(rest, {});
  }
  if (given(separator) || !rest.empty()) all.add(Value(rest));
  return FromEnd ? slice_of(all.take(), nullptr, nullptr, -1) : all.take();
}

template <bool FromEnd>
Value partition(const Value& self, const Arguments& arguments) {
  const auto [separator] = arguments.bind("sep");
  std::string_view rest = self.string();
  const auto piece = take_piece<FromEnd>(rest, separator.string());
  List parts = piece ? List{Value(*piece), separator, Value(rest)} : List{self, "", ""};
  if (FromEnd) std::ranges::reverse(parts);
  return {std::move(parts), Form::Tuple};
}

Value split_lines(const Value& self, const Arguments& arguments) {
  constexpr std::u32string_view ends = U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029";
  const bool keeps_ends = arguments.bind("keepends")[0].is_true();
  Collector all;
  std::string_view line = self.string();
  for (std::string_view rest = line; !rest.empty(); spend()) {
    const std::size_t size = line.size() - rest.size();
    if (rest.starts_with("\r\n")) rest.remove_prefix(1);
    if (ends.find(code_of(take_character(rest))) == npos) continue;
    all.add(Value(line.substr(0, keeps_ends ? line.size() - rest.size() : size)));
    line = rest;
  }
  if (!line.empty()) all.add(Value(line));
  return all.take();
}

Value join(const Value& self, const Arguments& arguments) {
  const Value items = items_of(arguments.bind("iterable")[0]);
  Writer out;
  std::string_view separator;
  for (const Value& item : items.list())
    out << std::exchange(separator, self.string()) << item.string();
  return out.take();
}

template <char Align>
Value padded(const Value& self, const Arguments& arguments) {
  const auto [width, character] = arguments.bind("width", "fillchar");
  const Index padding = std::max(width.integer(), length_of(self)) - length_of(self);
  Index before = Align == '>' ? padding : 0;
  if (Align == '^') before = padding / 2 + (padding % 2) * (width.integer() % 2);
  const std::string_view fill = given(character) ? std::string_view(character.string()) : " ";
  Writer out;
  out.repeat(fill, before);
  (out << self.string()).repeat(fill, padding - before);
  return out.take();
}

Value zero_filled(const Value& self, const Arguments& arguments) {
  const std::string_view text = self.string();
  const std::size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  Writer out;
  out << text.substr(0, sign);
  out.repeat("0",
             std::max(arguments.bind("width")[0].integer(), length_of(self)) - length_of(self));
  return (out << text.substr(sign)).take();
}

}  // namespace

Builtin find_string_method(std::string_view name) {
  static const std::map<std::string_view, Builtin> methods{
      {"capitalize", changed<capitalized>},
      {"center", padded<'^'>},
      {"count", count},
      {"endswith", has_affix<true>},
      {"find", position<find_first, false>},
      {"format", brace_format},
      {"index", position<find_first, true>},
      {"isalnum", all_are<is_letter, is_digit>},
      {"isalpha", all_are<is_letter>},
      {"isdigit", all_are<is_digit>},
      {"islower", has_case<is_lower, is_upper>},
      {"isspace", all_are<is_space>},
      {"isupper", has_case<is_upper, is_lower>},
      {"join", join},
      {"ljust", padded<'<'>},
      {"lower", changed<to_lower>},
      {"lstrip", stripped<strip_start>},
      {"partition", partition<false>},
      {"removeprefix", without_affix<false>},
      {"removesuffix", without_affix<true>},
      {"replace", replace},
      {"rfind", position<find_last, false>},
      {"rindex", position<find_last, true>},
      {"rjust", padded<'>'>},
      {"rpartition", partition<true>},
      {"rsplit", split<true>},
      {"rstrip", stripped<strip_end>},
      {"split", split<false>},
      {"splitlines", split_lines},
      {"startswith", has_affix<false>},
      {"strip", stripped<strip>},
      {"title", changed<titled>},
      {"upper", changed<to_upper>},
      {"zfill", zero_filled}};
  const auto found = methods.find(name);
  return found == methods.end() ? nullptr : found->second;
}

}  // namespace snug::jinja
