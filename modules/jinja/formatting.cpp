// Python's % operator and str.format, for strings, integers and floats.
module;
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.jinja;

import :literals;
import :meter;
import :runtime;
import :strings;

namespace snug::jinja {
namespace {

constexpr Index most_decimals = 100;

struct Specification {
  std::string_view fill = " ";
  char align = 0;  ///< '=' pads after the sign
  char sign = 0;
  Index width = 0;
  std::optional<Index> precision;
  char type = 0;
};

[[noreturn]] void refuse_format(std::string_view format) {
  throw InputError(std::format("the format '{:.32}' is not supported", format));
}

/// Removes the first letter if it is one of `letters`, and returns it; or else 0.
char take_any(std::string_view& text, std::string_view letters) {
  if (text.empty() || letters.find(text[0]) == npos) return 0;
  const char letter = text[0];
  text.remove_prefix(1);
  return letter;
}

void take_sizes(std::string_view& text, Specification& specification) {
  const auto take_count = [&text] {
    const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
    text.remove_prefix(digits.size());
    return parse_integer(digits, 10).value_or(0);
  };
  specification.width = take_count();
  if (take_any(text, ".") != 0) specification.precision = take_count();
}

/// A number without its sign.
std::string digits_of(const Value& value, const Specification& specification) {
  spend(16);
  const char type = specification.type;
  if (std::string_view("dxXob").find(type) != npos || (type == 0 && value.is_integer())) {
    if (specification.precision) throw InputError("a precision for an integer is not supported");
    const auto bits = static_cast<std::uint64_t>(value.integer());
    const std::uint64_t size = value.integer() < 0 ? 0 - bits : bits;
    return std::vformat(std::string("{:") + (type == 0 ? 'd' : type) + "}",
                        std::make_format_args(size));
  }
  const double size = std::abs(value.number()) * (type == '%' ? 100 : 1);
  if (type == 0 && !specification.precision) return text_of(size).string();
  const Index precision = specification.precision.value_or(6);
  if (type == 0 || precision > most_decimals) refuse_format(std::format(".{}", precision));
  const std::string digits = std::vformat(
      std::format("{{:.{}{}}}", precision, type == '%' ? 'f' : type), std::make_format_args(size));
  return type == '%' ? digits + "%" : digits;
}

void write_field(Writer& out, const Value& value, const Specification& specification) {
  const bool is_text = specification.type == 's' || (specification.type == 0 && !value.is_number());
  const Value whole = is_text ? text_of(value) : digits_of(value, specification);
  std::string_view text = whole.string();
  if (is_text && specification.precision)
    text = text.substr(0, offset_of(text, *specification.precision));
  std::string sign;
  if (!is_text && std::signbit(value.number()))
    sign = "-";
  else if (!is_text && (specification.sign == '+' || specification.sign == ' '))
    sign = specification.sign;

  const Index padding =
      std::max<Index>(0, specification.width - count_characters(text) - count_characters(sign));
  const char align = specification.align;
  Index before = align == '<' || (align == 0 && is_text) ? 0 : padding;
  if (align == '^') before = padding / 2;
  if (align == '=') out << sign;
  out.repeat(specification.fill, before);
  if (align != '=') out << sign;
  (out << text).repeat(specification.fill, padding - before);
}

Value repr_of(const Value& value) {
  Writer out;
  write_repr(out, value);
  return out.take();
}

Specification take_percent_specification(std::string_view& format) {
  const std::string_view whole = format;
  Specification specification{.align = '>'};
  bool has_zeros = false;
  while (const char flag = take_any(format, "-+ 0")) {
    if (flag == '-') specification.align = '<';
    if (flag == '+' || (flag == ' ' && specification.sign == 0)) specification.sign = flag;
    has_zeros = has_zeros || flag == '0';
  }
  take_sizes(format, specification);
  specification.type = take_any(format, "srdixXofFeEgG");
  if (specification.type == 0) refuse_format("%" + std::string(whole));
  if (specification.type == 'i') specification.type = 'd';
  if (has_zeros && specification.align != '<' && specification.type != 's' &&
      specification.type != 'r') {
    specification.fill = "0";
    specification.align = '=';
  }
  return specification;
}

Specification brace_specification(std::string_view whole, bool is_number) {
  Specification specification;
  std::string_view text = whole;
  const std::string_view first = take_character(text);
  specification.align = take_any(text, "<>^=");
  if (specification.align != 0) {
    specification.fill = first;
  } else {
    text = whole;
    specification.align = take_any(text, "<>^=");
  }
  specification.sign = take_any(text, "+- ");
  if (take_any(text, "0") != 0) {
    if (specification.fill == " ") specification.fill = "0";
    if (specification.align == 0 && is_number) specification.align = '=';
  }
  take_sizes(text, specification);
  specification.type = take_any(text, "sdxXobfFeEgG%");
  if (!text.empty()) refuse_format(whole);
  return specification;
}

/// The argument that a field names. `next` counts the fields without a name.
Value argument_of(std::string_view name, const Arguments& arguments, std::size_t& next) {
  if (name.find_first_of(".[{") != npos) refuse_format(name);
  const std::optional<Index> index =
      name.empty() ? static_cast<Index>(next++) : parse_integer(name, 10);
  if (index && *index >= 0 && *index < std::ssize(arguments.positional))
    return arguments.positional[*index];
  spend(arguments.named.size());
  for (const auto& [known, value] : arguments.named)
    if (known == name) return value;
  throw InputError(std::format("the format's field '{:.32}' has no argument", name));
}

void write_brace_field(Writer& out, std::string_view field, const Arguments& arguments,
                       std::size_t& next) {
  const std::string_view name = field.substr(0, field.find_first_of("!:"));
  Value value = argument_of(name, arguments, next);
  field.remove_prefix(name.size());
  if (field.starts_with("!r") || field.starts_with("!s")) {
    value = field[1] == 'r' ? repr_of(value) : text_of(value);
    field.remove_prefix(2);
  }
  if (!field.empty() && take_any(field, ":") == 0) refuse_format(field);
  if (field.empty())
    write_text(out, value);
  else
    write_field(out, value, brace_specification(field, value.is_number()));
}

}  // namespace

Value percent_format(std::string_view format, const Value& values) {
  const Value all = values.form() == Form::Tuple ? values : Value(List{values});
  std::size_t next = 0;
  Writer out;
  for (std::size_t at = 0; (at = format.find('%')) != npos;) {
    out << format.substr(0, at);
    format.remove_prefix(at + 1);
    if (take_any(format, "%") != 0) {
      out << "%";
      continue;
    }
    const Value* value = next < all.list().size() ? &all.list()[next] : nullptr;
    if (format.starts_with('(') && format.find(')') != npos) {
      value = member_of(values, Value(format.substr(1, format.find(')') - 1)));
      format.remove_prefix(format.find(')') + 1);
    }
    if (!value) throw InputError("a field of the format has no argument");
    ++next;
    Specification specification = take_percent_specification(format);
    Value shown = *value;
    if (specification.type == 'r') {
      shown = repr_of(shown);
      specification.type = 's';
    } else if (specification.type == 'd' && shown.kind() == Kind::Float) {
      shown = filter_named("int")(shown, {});
    }
    write_field(out, shown, specification);
  }
  if (next < all.list().size() && !values.is_dict())
    throw InputError("the format has fewer fields than arguments");
  return (out << format).take();
}

Value brace_format(const Value& format, const Arguments& arguments) {
  std::string_view rest = format.string();
  std::size_t next = 0;
  Writer out;
  for (std::size_t at = 0; (at = rest.find_first_of("{}")) != npos;) {
    out << rest.substr(0, at);
    rest.remove_prefix(at);
    if (rest.starts_with("{{") || rest.starts_with("}}")) {
      out << rest.substr(0, 1);
      rest.remove_prefix(2);
      continue;
    }
    const std::size_t end = rest.find('}');
    if (end == npos || end == 0) throw InputError("a brace of the format has no partner");
    spend_on(rest.substr(0, end));
    write_brace_field(out, rest.substr(1, end - 1), arguments, next);
    rest.remove_prefix(end + 1);
  }
  return (out << rest).take();
}

}  // namespace snug::jinja
