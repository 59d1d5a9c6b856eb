module;
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <charconv>
#include <cstddef>
#include <format>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.config;

import :json;

namespace snug::config {
namespace {

namespace json = boost::json;
using Kind = Json::Kind;

json::value to_boost(const Json& value) {
  if (value.kind == Kind::Null) return nullptr;
  if (value.kind == Kind::Boolean) return value.number != 0;
  if (value.kind == Kind::String || value.kind == Kind::Unread) return json::string(value.text);
  if (value.kind == Kind::Number)
    return value.integer ? json::value(*value.integer) : json::value(value.number);
  json::array list;
  json::object object;
  for (const Json& item : value.items) {
    if (value.kind == Kind::List)
      list.push_back(to_boost(item));
    else
      object[item.key] = to_boost(item);
  }
  return value.kind == Kind::List ? json::value(std::move(list)) : json::value(std::move(object));
}

std::string as_written(const Json& value, const std::string& indent) {
  if (value.kind == Kind::Number || value.kind == Kind::Unread) return value.text;
  if (value.items.empty()) return to_text(value);
  const bool is_object = value.kind == Kind::Object;
  const std::string inner = indent + "  ";
  std::string text = is_object ? "{" : "[";
  for (const Json& item : value.items) {
    if (text.size() > 1) text += is_object ? "," : ", ";
    if (is_object) text += std::format("\n{}{}: ", inner, to_text(string_json(item.key)));
    text += as_written(item, is_object ? inner : indent);
  }
  return text.append(is_object ? "\n" + indent + "}" : "]");
}

/// The item or member that one step of an override's key names. A missing member is added.
Json& step_into(Json& parent, std::string_view step, std::string_view key) {
  if (parent.kind == Kind::List) {
    std::size_t index = 0;
    const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
    if (error != std::errc{} || end != step.data() + step.size() || index >= parent.items.size())
      throw InputError(std::format(R"(--set {}: "{}" is no index into a list of {})", key, step,
                                   parent.items.size()));
    return parent.items[index];
  }
  if (parent.kind != Kind::Object) parent = {.kind = Kind::Object, .key = parent.key};
  const auto member = std::ranges::find(parent.items, step, &Json::key);
  return member != parent.items.end() ? *member
                                      : parent.items.emplace_back(Kind::Null, std::string(step));
}

}  // namespace

const Json* Json::find(std::string_view name) const {
  const auto member = std::ranges::find(items, name, &Json::key);
  return member == items.end() ? nullptr : &*member;
}

void Json::set(std::string_view name, Json value) {
  value.key = name;
  step_into(*this, name, name) = std::move(value);
}

std::string to_text(const Json& json) { return json::serialize(to_boost(json)); }

std::string to_model_file(const Json& object) { return as_written(object, "") + "\n"; }

void apply_override(Json& root, std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || equals == 0)
    throw InputError(std::format("--set {}: expected KEY=VALUE", assignment));
  const std::string_view key = assignment.substr(0, equals);
  const std::string_view text = assignment.substr(equals + 1);

  if (std::cmp_greater_equal(std::ranges::count(key, '.'), most_depth))
    throw InputError(std::format("--set: a key nests more than {} deep", most_depth));

  Json value = string_json(std::string(text));
  try {
    value = parse_json(text);
  } catch (const InputError& error) {
    if (text.starts_with('{') || text.starts_with('['))
      throw InputError(std::format("--set {}: {}", key, error.what()));
  }
  Json* target = &root;
  for (const auto step : std::views::split(key, '.'))
    target = &step_into(*target, std::string_view(step.begin(), step.end()), key);
  value.key = target->key;
  *target = std::move(value);
}

}  // namespace snug::config
