// What tests/reference/make_chat_fixtures.py recorded from Transformers.
// It imports a module, so it comes after every standard header.
#pragma once

#include <boost/json.hpp>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>
#include <vector>

import snug.jinja;

namespace snug::jinja {

inline std::filesystem::path fixture(std::string_view name) {
  return std::filesystem::path(SNUG_FIXTURES) / name;
}

/// The inputs, and then the cases.
inline std::vector<boost::json::value> recorded(std::string_view name) {
  std::vector<boost::json::value> rows;
  std::ifstream file(fixture("chat") / name);
  for (std::string line; std::getline(file, line);) rows.push_back(boost::json::parse(line));
  return rows;
}

inline Dict dict_from(const boost::json::value& json);

inline Value value_from(const boost::json::value& json) {
  if (json.is_object()) return dict_from(json);
  if (json.is_string()) return std::string(json.as_string());
  if (json.is_bool()) return json.as_bool();
  if (json.is_int64()) return json.as_int64();
  if (json.is_double()) return json.as_double();
  if (json.is_null()) return nullptr;
  List items;
  for (const boost::json::value& item : json.as_array()) items.push_back(value_from(item));
  return items;
}

inline Dict dict_from(const boost::json::value& json) {
  Dict members;
  for (const auto& member : json.as_object())
    members.emplace_back(member.key(), value_from(member.value()));
  return members;
}

}  // namespace snug::jinja
