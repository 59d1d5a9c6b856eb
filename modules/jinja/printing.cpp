// Python's str and repr.
module;
#include <array>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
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

/// The shortest digits that read back the same, with an exponent where Python has one.
std::string float_text(double real) {
  if (std::isnan(real)) return "nan";
  spend(8);
  const bool is_fixed = real == 0 || (std::abs(real) >= 1e-4 && std::abs(real) < 1e16);
  std::array<char, 32> buffer{};
  char* const end =
      std::to_chars(buffer.data(), buffer.data() + buffer.size(), real,
                    is_fixed ? std::chars_format::fixed : std::chars_format::scientific)
          .ptr;
  const std::string text(buffer.data(), end);
  return is_fixed && text.find('.') == npos ? text + ".0" : text;
}

void write_string_repr(Writer& out, std::string_view text) {
  const std::string_view quote = text.find('\'') != npos && text.find('"') == npos ? "\"" : "'";
  out << quote;
  while (!text.empty()) {
    const std::string_view character = take_character(text);
    const std::uint32_t code = code_of(character);
    if (character == quote || code == '\\')
      out << "\\" << character;
    else if (const std::size_t known = std::string_view("\n\r\t").find(character); known != npos)
      out << "\\" << std::string_view("nrt").substr(known, 1);
    else if (is_printable(code))
      out << character;
    else if (code < 0x100)
      out << std::format("\\x{:02x}", code);
    else
      out << (code < 0x10000 ? std::format("\\u{:04x}", code) : std::format("\\U{:08x}", code));
  }
  out << quote;
}

void write_list_repr(Writer& out, const Value& list) {
  const bool is_tuple = list.form() == Form::Tuple;
  out << (is_tuple ? "(" : "[");
  std::string_view separator;
  for (const Value& item : list.list()) write_repr(out << std::exchange(separator, ", "), item);
  if (is_tuple && list.list().size() == 1) out << ",";
  out << (is_tuple ? ")" : "]");
}

void write_dict_repr(Writer& out, const Value& dict) {
  out << "{";
  std::string_view separator;
  for (const auto& [key, value] : dict.pairs()) {
    write_repr(out << std::exchange(separator, ", "), key);
    write_repr(out << ": ", value);
  }
  out << "}";
}

}  // namespace

void write_repr(Writer& out, const Value& value) {
  if (value.kind() == Kind::Object || value.form() > Form::Tuple)
    throw InputError(std::format("printing a {} is not supported", value.type_name()));
  if (value.form() == Form::Markup) {
    write_string_repr(out << "Markup(", value.string());
    out << ")";
  } else if (value.is_string()) {
    write_string_repr(out, value.string());
  } else if (value.is_list()) {
    write_list_repr(out, value);
  } else if (value.is_dict()) {
    write_dict_repr(out, value);
  } else if (value.kind() == Kind::Bool) {
    out << (value.is_true() ? "True" : "False");
  } else if (value.is_number()) {
    out << (value.is_integer() ? std::to_string(value.integer()) : float_text(value.number()));
  } else {
    out << value.type_name();
  }
}

void write_text(Writer& out, const Value& value) {
  if (value.is_string())
    out << value.string();
  else if (!value.is_undefined())
    write_repr(out, value);
}

Value text_of(const Value& value) {
  if (value.is_string()) return value;
  Writer out;
  write_text(out, value);
  return out.take();
}

Value escaped(const Value& value) {
  if (value.form() == Form::Markup) return value;
  constexpr std::array<std::string_view, 5> entities{"&amp;", "&lt;", "&gt;", "&#34;", "&#39;"};
  const Value text = text_of(value);
  Writer out;
  for (const char& letter : text.string()) {
    const std::size_t special = std::string_view("&<>\"'").find(letter);
    out << (special == npos ? std::string_view(&letter, 1) : entities.at(special));
  }
  return {out.take(), Form::Markup};
}

}  // namespace snug::jinja
