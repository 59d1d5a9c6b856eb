// Transformers' tojson, which is Python's json.dumps and escapes no HTML.
module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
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

class JsonWriter {
 public:
  explicit JsonWriter(const Arguments& arguments) {
    const auto [ensure_ascii, indent, separators, sort_keys] =
        arguments.bind("ensure_ascii", "indent", "separators", "sort_keys");
    is_ascii_ = ensure_ascii.is_true();
    sorts_ = sort_keys.is_true();
    if (given(indent))
      indent_ = indent.is_string() ? indent : apply(Operator::Multiply, " ", indent);
    comma_ = given(indent) ? "," : ", ";
    if (given(separators)) {
      if (separators.list().size() != 2) throw InputError("tojson takes two separators");
      comma_ = separators.list()[0];
      colon_ = separators.list()[1];
    }
  }

  Value text_of(const Value& value) && {
    write(value);
    return out_.take();
  }

 private:
  void write(const Value& value) {
    if (value.is_string())
      write_string(value.string());
    else if (value.is_dict())
      write_dict(value.pairs());
    else if (value.is_list() && value.form() <= Form::Tuple)
      write_all("[", value.list(), "]", [&](const Value& item) { write(item); });
    else
      write_scalar(value);
  }

  void write_scalar(const Value& value) {
    if (value.is_none())
      out_ << "null";
    else if (!value.is_number())
      value.refuse("a value that JSON has");
    else if (value.kind() == Kind::Bool)
      out_ << (value.is_true() ? "true" : "false");
    else if (std::isnan(value.number()))
      out_ << "NaN";
    else if (std::isinf(value.number()))
      out_ << (value.number() < 0 ? "-Infinity" : "Infinity");
    else
      write_repr(out_, value);
  }

  void write_string(std::string_view text) {
    out_ << "\"";
    while (!text.empty()) {
      const auto* const plain = std::ranges::find_if(text, [&](unsigned char byte) {
        return byte < ' ' || byte == '"' || byte == '\\' || (is_ascii_ && byte > '~');
      });
      out_ << std::string_view(text.begin(), plain);
      text = {plain, text.end()};
      if (!text.empty()) write_escape(take_character(text));
    }
    out_ << "\"";
  }

  void write_escape(std::string_view character) {
    const std::uint32_t code = code_of(character);
    if (const std::size_t known = std::string_view("\"\\\b\f\n\r\t").find(character); known != npos)
      out_ << "\\" << std::string_view("\"\\bfnrt").substr(known, 1);
    else if (code < 0x10000)
      out_ << std::format("\\u{:04x}", code);
    else
      out_ << std::format("\\u{:04x}\\u{:04x}", 0xD7C0 + code / 0x400, 0xDC00 + code % 0x400);
  }

  void write_dict(const Pairs& members) {
    using Member = const Pairs::value_type*;
    const Charge charge(2 * members.size() * sizeof(std::size_t));
    std::vector<Member> order;
    order.reserve(members.size());
    for (const auto& member : members) order.push_back(&member);
    if (sorts_) std::ranges::stable_sort(order, less, &Pairs::value_type::first);
    write_all("{", order, "}", [&](Member member) {
      if (member->first.is_string()) {
        write_string(member->first.string());
      } else {
        out_ << "\"";
        write_scalar(member->first);
        out_ << "\"";
      }
      out_ << colon_.string();
      write(member->second);
    });
  }

  void write_all(std::string_view open, const auto& items, std::string_view close,
                 const auto& write_item) {
    out_ << open;
    ++depth_;
    for (std::size_t at = 0; at < items.size(); ++at) {
      if (at > 0) out_ << comma_.string();
      start_line();
      write_item(items[at]);
    }
    --depth_;
    if (!items.empty()) start_line();
    out_ << close;
  }

  void start_line() {
    if (indent_.is_string()) (out_ << "\n").repeat(indent_.string(), depth_);
  }

  Writer out_;
  bool is_ascii_ = false;
  bool sorts_ = false;
  Value indent_;
  Value comma_;
  Value colon_ = ": ";
  Index depth_ = 0;
};

}  // namespace

Value to_json(const Value& value, const Arguments& arguments) {
  return JsonWriter(arguments).text_of(value);
}

}  // namespace snug::jinja
