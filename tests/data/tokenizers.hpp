// The tokenizers in tests/fixtures, and changed copies of them.
// It imports modules, so it comes after every standard header.
#pragma once

#include <boost/json/parse.hpp>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <boost/json/value_to.hpp>
#include <cstddef>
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
/// `files` is one from the names of other files in the folder to their contents.
inline Tokenizer fixture(std::string_view name, std::string_view changes = "{}",
                         std::string_view files = "{}") {
  boost::json::value file = boost::json::parse(fixture_text(name));
  const boost::json::value parsed = boost::json::parse(changes);
  for (const auto& change : parsed.as_object()) file.set_at_pointer(change.key(), change.value());
  Workspace folder;
  const boost::json::value others = boost::json::parse(files);
  for (const auto& other : others.as_object())
    folder.write(std::string(other.key()), boost::json::serialize(other.value()));
  return Tokenizer(folder.write("tokenizer.json", boost::json::serialize(file)));
}

/// Calls `check` with the tokenizer of each folder that a fixture records, its record, and the
/// file.
inline void for_each_recorded(std::string_view name,
                              const std::function<void(const Tokenizer&, const boost::json::value&,
                                                       const boost::json::value&)>& check) {
  const boost::json::value file = boost::json::parse(fixture_text(name));
  for (const boost::json::value& entry : file.at("cases").as_array()) {
    const std::string changes = boost::json::serialize(entry.at("changes"));
    const std::string files = boost::json::serialize(entry.at("files"));
    SCOPED_TRACE(changes + files);
    check(fixture(entry.at("tokenizer").as_string(), changes, files), entry, file);
  }
}

using Tokens = std::vector<Token>;

inline Tokens in_parts(const Tokenizer& tokenizer, std::string_view text, std::size_t part) {
  Tokens ids = tokenizer.leading();
  Tokenizer::Encoder encoder(tokenizer, "the text", [&](Token id) { ids.push_back(id); });
  for (std::size_t at = 0; at < text.size(); at += part) encoder.write(text.substr(at, part));
  encoder.finish();
  for (const Token id : tokenizer.trailing()) ids.push_back(id);
  return ids;
}

inline Tokens from_file(const Tokenizer& tokenizer, std::string_view text) {
  Tokens ids;
  tokenizer.encode(File::open(Workspace().write("t.txt", text)),
                   [&](Token id) { ids.push_back(id); });
  return ids;
}

inline std::string decoded(const Tokenizer& tokenizer, const Tokens& ids) {
  std::string text;
  Tokenizer::Decoder decoder(tokenizer);
  for (const Token id : ids) text += decoder.next(id);
  return text;
}

}  // namespace snug::data
