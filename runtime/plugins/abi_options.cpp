module;
#include <snug/plugin.h>

#include <algorithm>
#include <array>
#include <boost/json.hpp>
#include <cstdint>
#include <deque>
#include <format>
#include <string>
#include <string_view>
#include <vector>

module snug.plugins;

import :abi;

namespace snug {
namespace {

namespace json = boost::json;

std::uint32_t type_of(const json::value& value) {
  if (value.is_bool()) return SNUG_BOOLEAN;
  if (value.is_int64()) return SNUG_INTEGER;
  if (value.is_number()) return SNUG_NUMBER;
  if (value.is_string()) return SNUG_STRING;
  if (value.is_array()) return SNUG_LIST;
  return value.is_object() ? SNUG_OBJECT : SNUG_NULL;
}

json::value value_of(const Plugin& plugin, const PluginOption& option, const json::object& given) {
  const auto fault = [&](const std::string& what) {
    return InputError(std::format(R"(option "{}" of "{}" {})", option.name, plugin.name, what));
  };
  json::value value;
  if (const json::value* found = given.if_contains(option.name)) {
    value = *found;
  } else if (option.default_json) {
    boost::system::error_code error;
    value = json::parse(*option.default_json, error);
    if (error) throw fault("has a default that is not JSON");
  } else {
    throw fault("is required: " + option.meaning);
  }
  const std::string_view type = type_name(type_of(value));
  if (type != option.type && (type != "integer" || option.type != "number"))
    throw fault(std::format("must be of type {}, not {}", option.type, json::serialize(value)));
  return value;
}

json::value completed(const Plugin& plugin, std::string_view text) {
  boost::system::error_code error;
  const json::value parsed = json::parse(text, error);
  if (error || !parsed.is_object())
    throw InputError(
        std::format(R"(the options of "{}" must be a JSON object, not {})", plugin.name, text));
  const json::object& given = parsed.get_object();
  std::vector<std::string> names;
  names.reserve(plugin.options.size());
  for (const PluginOption& option : plugin.options) names.push_back(option.name);
  for (const auto& item : given)
    if (const std::string key(item.key()); std::ranges::count(names, key) == 0)
      throw InputError(
          std::format(R"("{}" has no option "{}"; {})", plugin.name, key, suggest(key, names)));

  json::object complete;
  for (const PluginOption& option : plugin.options)
    complete[option.name] = value_of(plugin, option, given);
  return complete;
}

}  // namespace

std::string_view type_name(std::uint32_t type) {
  constexpr std::array names{"null", "boolean", "integer", "number", "string", "list", "object"};
  return type < names.size() ? names[type] : "";
}

template <class Json>
const snug_value* AbiOptions::convert(const Json& source, std::string_view key) {
  snug_value value{.size = sizeof(snug_value),
                   .type = type_of(source),
                   .key = strings_.emplace_back(key).c_str(),
                   .string = ""};
  std::vector<const snug_value*>& items = lists_.emplace_back();
  if (source.is_bool()) value.integer = source.get_bool() ? 1 : 0;
  if (source.is_int64()) value.integer = source.get_int64();
  if (source.is_number()) value.number = source.template to_number<double>();
  if (source.is_string()) value.string = strings_.emplace_back(source.get_string()).c_str();
  if (source.is_array())
    for (const json::value& item : source.get_array()) items.push_back(convert(item, ""));
  if (source.is_object())
    for (const auto& item : source.get_object()) items.push_back(convert(item.value(), item.key()));
  value.items = items.data();
  value.item_count = items.size();
  return &values_.emplace_back(value);
}

std::string with_defaults(const Plugin& plugin, std::string_view options) {
  return json::serialize(completed(plugin, options));
}

AbiOptions::AbiOptions(const Plugin& plugin, std::string_view text)
    : root_(convert(completed(plugin, text), "")) {}

}  // namespace snug
