// The filters of strings and numbers.
module;
#include <cmath>
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :literals;
import :meter;
import :runtime;
import :strings;

namespace snug::jinja {
namespace {

Value call_method(std::string_view name, const Value& value, const Arguments& arguments) {
  return find_string_method(name)(text_of(value), arguments);
}

Value trim(const Value& value, const Arguments& arguments) {
  return call_method("strip", value, arguments);
}

Value lower(const Value& value, const Arguments& arguments) {
  return call_method("lower", value, arguments);
}

Value upper(const Value& value, const Arguments& arguments) {
  return call_method("upper", value, arguments);
}

Value capitalize(const Value& value, const Arguments& arguments) {
  return call_method("capitalize", value, arguments);
}

Value center(const Value& value, const Arguments& arguments) {
  const auto [width] = arguments.bind("width");
  return call_method("center", value, {{given(width) ? width : 80}});
}

Value replace(const Value& value, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind("old", "new", "count");
  return call_method("replace", value, {{text_of(old), text_of(replacement), count}});
}

/// Unlike Python's, its words end only at white space, a hyphen or an opening bracket.
Value title(const Value& value, const Arguments& /*arguments*/) {
  const Value text = text_of(value);
  Writer out;
  for (std::string_view rest = text.string(); !rest.empty();) {
    const std::string_view word = rest;
    for (char32_t code = 'a';
         !rest.empty() && !is_space(code) && std::u32string_view(U"-({[<").find(code) == npos;)
      code = code_of(take_character(rest));
    std::string_view letters = word.substr(0, word.size() - rest.size());
    out << to_upper(take_character(letters));
    out << to_lower(letters);
  }
  return out.take();
}

Value indent(const Value& value, const Arguments& arguments) {
  const auto [width, first, blank] = arguments.bind("width", "first", "blank");
  const Value margin =
      width.is_string() ? width : apply(Operator::Multiply, " ", given(width) ? width : 4);
  const Value lines = call_method("splitlines", apply(Operator::Add, value, "\n"), {});
  Writer out;
  for (std::size_t at = 0; at < lines.list().size(); ++at) {
    const std::string& line = lines.list()[at].string();
    if (at > 0) out << "\n";
    if (at == 0 ? first.is_true() : blank.is_true() || !line.empty()) out << margin.string();
    out << line;
  }
  return {out.take(), value.form()};
}

Value word_count(const Value& value, const Arguments& /*arguments*/) {
  const Value text = text_of(value);
  Index words = 0;
  bool in_word = false;
  for (std::string_view rest = text.string(); !rest.empty(); spend()) {
    const char32_t code = code_of(take_character(rest));
    const bool was_in_word =
        std::exchange(in_word, code == '_' || is_letter(code) || is_digit(code));
    if (in_word && !was_in_word) ++words;
  }
  return words;
}

Value truncate(const Value& value, const Arguments& arguments) {
  const auto [length, kills_words, ending, leeway] =
      arguments.bind("length", "killwords", "end", "leeway");
  const Value most = given(length) ? length : 255;
  const Value end = given(ending) ? ending : "...";
  if (less(most, length_of(end)))
    throw InputError("truncate's length is less than that of its end");
  if (!less(apply(Operator::Add, most, given(leeway) ? leeway : 5), length_of(value))) return value;
  Value start = slice_of(value, nullptr, most.integer() - length_of(end), nullptr);
  if (!kills_words.is_true()) start = item_of(call_method("rsplit", start, {{" ", 1}}), 0);
  return apply(Operator::Add, start, end);
}

Value format(const Value& value, const Arguments& arguments) {
  const Value values =
      arguments.named.empty() ? Value(arguments.positional, Form::Tuple) : dict_of(arguments);
  return percent_format(text_of(value).string(), values);
}

Value string(const Value& value, const Arguments& /*arguments*/) { return text_of(value); }

Value safe(const Value& value, const Arguments& /*arguments*/) {
  return {text_of(value).string(), Form::Markup};
}

Value escape(const Value& value, const Arguments& /*arguments*/) { return escaped(value); }

Value with_default(const Value& value, const Arguments& arguments) {
  const auto [otherwise, boolean] = arguments.bind("default_value", "boolean");
  if (!value.is_undefined() && (value.is_true() || !boolean.is_true())) return value;
  return arguments.positional.empty() && otherwise.is_undefined() ? "" : otherwise;
}

Value attribute(const Value& value, const Arguments& arguments) {
  const auto [name] = arguments.bind("name");
  const Value found = attribute_of(value, text_of(name));
  return value.is_dict() && !object_of(found) ? Value() : found;
}

std::optional<double> float_of(const Value& value) {
  if (value.is_undefined()) value.refuse("a number");
  if (value.is_string()) return parse_float(value.string());
  return value.is_number() ? std::optional(value.number()) : std::nullopt;
}

Value to_float(const Value& value, const Arguments& arguments) {
  const auto [otherwise] = arguments.bind("default");
  if (const auto real = float_of(value)) return *real;
  return otherwise.is_undefined() ? 0.0 : otherwise;
}

Value to_integer(const Value& value, const Arguments& arguments) {
  const auto [otherwise, base] = arguments.bind("default", "base");
  if (value.is_integer()) return value.integer();
  const Index radix = given(base) ? base.integer() : 10;
  if (radix < 2 || radix > 36) throw InputError(std::format("the base {} is not supported", radix));
  if (value.is_string())
    if (const auto integer = parse_integer(value.string(), static_cast<int>(radix)))
      return *integer;
  const auto real = float_of(value);
  if (!real || !std::isfinite(*real)) return otherwise.is_undefined() ? 0 : otherwise;
  if (std::abs(*real) >= 0x1p63)
    throw InputError("integers of more than 64 bits are not supported");
  return static_cast<Index>(*real);
}

Value absolute(const Value& value, const Arguments& /*arguments*/) {
  return apply(Operator::Multiply, std::signbit(value.number()) ? -1 : 1, value);
}

Value round(const Value& value, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind("precision", "method");
  const Index decimals = given(precision) ? precision.integer() : 0;
  if (decimals < 0 || decimals > 100)
    throw InputError(std::format("rounding to {} decimals is not supported", decimals));
  if (method == "ceil" || method == "floor") {
    const double scale = std::pow(10.0, static_cast<double>(decimals));
    const double scaled = value.number() * scale;
    return ((method == "ceil" ? std::ceil(scaled) : std::floor(scaled)) + 0.0) / scale;
  }
  if (given(method) && method != "common")
    throw InputError("round's method must be common, ceil or floor");
  if (value.is_integer()) return value.integer();
  // Through decimal digits, so that 2.675, which is a little less, goes down as in Python.
  spend(16);
  return parse_float(std::format("{:.{}f}", value.number(), decimals)).value();
}

}  // namespace

Builtin find_filter(std::string_view name) {
  static const std::map<std::string_view, Builtin> filters{
      {"abs", absolute},   {"attr", attribute},      {"capitalize", capitalize},
      {"center", center},  {"d", with_default},      {"default", with_default},
      {"e", escape},       {"escape", escape},       {"float", to_float},
      {"format", format},  {"indent", indent},       {"int", to_integer},
      {"lower", lower},    {"replace", replace},     {"round", round},
      {"safe", safe},      {"string", string},       {"title", title},
      {"tojson", to_json}, {"trim", trim},           {"truncate", truncate},
      {"upper", upper},    {"wordcount", word_count}};
  const auto found = filters.find(name);
  return found == filters.end() ? find_list_filter(name) : found->second;
}

Builtin filter_named(std::string_view name) {
  const Builtin filter = find_filter(name);
  if (!filter) throw InputError(std::format("the filter '{:.32}' is not supported", name));
  return filter;
}

}  // namespace snug::jinja
