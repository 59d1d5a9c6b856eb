module;
#include <algorithm>
#include <array>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :tree;

namespace snug::data {
namespace {

constexpr Bytes bytes_per_value = 64;

/// Moves one of Python's strings from the start of `text` to the end of `json`.
void move_string(std::string_view& text, std::string& json) {
  const char quote = text[0];
  json += '"';
  for (text.remove_prefix(1); !text.empty() && text[0] != quote;) {
    std::size_t used = text[0] == '\\' ? 2 : 1;
    if (text.starts_with("\\'")) {
      json += '\'';
    } else if (text.starts_with("\\x")) {
      json += "\\u00";
    } else if (std::uint32_t code = 0;
               text.starts_with("\\U") && text.size() > 10 &&
               std::from_chars(&text[2], &text[10], code, 16).ptr == &text[10] && code < 0x110000) {
      append_utf8(json, code);
      used = 10;
    } else {
      json += text[0] == '"' ? "\\\"" : text.substr(0, used);
    }
    text.remove_prefix(std::min(used, text.size()));
  }
  if (text.empty()) return;
  json += '"';
  text.remove_prefix(1);
}

std::string json_from_python(std::string_view text) {
  using Word = std::pair<std::string_view, std::string_view>;
  // NumPy's arrays have no commas between their items.
  constexpr std::array<Word, 7> words{{{"None", "null"},
                                       {"True", "true"},
                                       {"False", "false"},
                                       {"(", "["},
                                       {")", "]"},
                                       {"}\n {", "},{"},
                                       {"} {", "},{"}}};
  std::string json;
  while (!text.empty()) {
    const auto* const word =
        std::ranges::find_if(words, [&](const Word& each) { return text.starts_with(each.first); });
    if (text[0] == '\'' || text[0] == '"') {
      move_string(text, json);
    } else {
      json += word == words.end() ? text.substr(0, 1) : word->second;
      text.remove_prefix(word == words.end() ? 1 : word->first.size());
    }
  }
  return json;
}

jinja::Value parse_json(std::string_view text, Bytes& bytes) {
  Bytes counted = bytes;
  TreeBuilder builder(counted);
  JsonParser parser(builder, {});
  parser.write(text);
  parser.finish();
  bytes = counted;
  return builder.result;
}

}  // namespace

bool TreeBuilder::ignores_text() const { return bytes_ > largest_conversation; }

bool TreeBuilder::admits(Bytes more) {
  bytes_ += more;
  return !ignores_text();
}

void TreeBuilder::on_key(std::string_view part, bool last) {
  if (!admits(std::ssize(part))) return;
  text_ += part;
  if (last) open_.back().members.emplace_back(std::exchange(text_, {}), nullptr);
}

void TreeBuilder::on_string(std::string_view part, bool last) {
  if (!admits(std::ssize(part))) return;
  text_ += part;
  if (last) add(std::exchange(text_, {}));
}

void TreeBuilder::on_scalar(JsonKind kind, double number) {
  if (kind == JsonKind::Null)
    add(nullptr);
  else
    add(kind == JsonKind::Bool ? jinja::Value(number != 0) : jinja::Value(number));
}

void TreeBuilder::on_open(JsonKind kind) { open_.push_back({kind == JsonKind::Object}); }

void TreeBuilder::on_close() {
  Open closed = std::move(open_.back());
  open_.pop_back();
  add(closed.is_object ? jinja::Value(std::move(closed.members))
                       : jinja::Value(std::move(closed.items)));
}

void TreeBuilder::add(jinja::Value value) {
  if (!admits(bytes_per_value)) return;
  if (open_.empty())
    result = std::move(value);
  else if (open_.back().is_object)
    open_.back().members.back().second = std::move(value);
  else
    open_.back().items.push_back(std::move(value));
}

jinja::Value parse_tree(std::string_view text, Bytes& bytes) try {
  return parse_json(text, bytes);
} catch (const JsonError& error) {
  try {
    return parse_json(json_from_python(text), bytes);
  } catch (const JsonError&) {
    throw InputError(
        std::format("its text is not valid JSON ({}); write it with json.dumps", error.what()));
  }
}

}  // namespace snug::data
