module;
#include <array>
#include <boost/json.hpp>
#include <filesystem>
#include <format>
#include <ranges>
#include <span>
#include <string>
#include <string_view>
#include <utility>

module snug.tune;

import :draft;

namespace snug {
namespace {

/// As a person would write it. Boost leaves no spaces, and writes 0.001 as 1E-3.
std::string spaced(const json::Value& value, bool is_root = false) {
  if (value.is_double()) return std::format("{}", value.get_double());
  std::string text;
  const auto add = [&](const std::string& item) {
    if (!text.empty()) text += is_root ? ",\n  " : ", ";
    text += item;
  };
  if (const auto* list = value.if_array()) {
    for (const json::Value& item : *list) add(spaced(item));
    return '[' + text + ']';
  }
  if (!value.is_object()) return serialize(value);
  for (const auto& [key, member] : value.get_object())
    if (!member.is_null()) add(boost::json::serialize(key) + ": " + spaced(member));
  return is_root ? "{\n  " + text + "\n}\n" : '{' + text + '}';
}

}  // namespace

Draft::Draft(std::filesystem::path file, std::string_view text,
             std::span<const std::string> overrides)
    : file_(std::move(file)), root_(json::parse(text, {.overrides = overrides})) {}

bool Draft::is_given(std::string_view key) const {
  json::Field field = root_;
  for (const auto part : std::views::split(key, '.')) {
    const std::string_view name(part.begin(), part.end());
    if (!field.is(json::Kind::Object)) return true;
    if (!field.has(name)) return false;
    field = field[name];
  }
  return true;
}

void Draft::set_default(std::string_view key, const std::string& value) {
  const std::array setting{std::format("{}={}", key, value)};
  if (!is_given(key)) root_ = json::parse(root_.object_text(), {.overrides = setting});
}

std::string Draft::text() const { return spaced(root_.value(), /*is_root=*/true); }

config::Run Draft::run(std::span<const std::string> overrides) const {
  return config::parse_run(text(), file_, overrides);
}

}  // namespace snug
