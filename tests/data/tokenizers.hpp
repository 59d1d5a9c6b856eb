// The tokenizers in tests/fixtures, and changed copies of them.
// It imports modules, so it comes after every standard header.
#pragma once

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/json/value_to.hpp>
#include <filesystem>
#include <format>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"

namespace snug::data {

inline std::string fixture_text(std::string_view name) {
  return read_text(std::format("{}/tokenizers/{}.json", SNUG_FIXTURES, name), gib);
}

inline Tokenizer tokenizer_of(std::string_view text) {
  return Tokenizer(Workspace().write("tokenizer.json", text));
}

/// `changes` is a JSON object from JSON pointers to their new values.
inline Tokenizer fixture(std::string_view name, std::string_view changes = "{}") {
  boost::json::value file = boost::json::parse(fixture_text(name));
  const boost::json::value parsed = boost::json::parse(changes);
  for (const auto& change : parsed.as_object()) file.set_at_pointer(change.key(), change.value());
  return tokenizer_of(boost::json::serialize(file));
}

}  // namespace snug::data
