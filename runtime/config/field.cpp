module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.config;

import :field;
import :json;

namespace snug::config {

using Kind = Json::Kind;

void Field::reject(const std::string& fault) const {
  throw InputError((path_.empty() ? "the document" : path_) + " " + fault);
}

void Field::reject_value(std::string_view wanted) const {
  if (!value_) reject(std::format("is required: {}", wanted));
  const bool unread = is(Kind::Unread);
  if (unread && value_->text.find_first_of("{[\"") == 0)
    reject(std::format("has a value that cannot be read ({})", flaw_of(*value_)));
  std::string given = unread ? value_->text : to_text(*value_);
  if (value_->kind == Kind::Number && !value_->integer) given = std::format("{}", value_->number);
  if (given.size() > 40) given = given.substr(0, 37) + "...";
  reject(std::format("must be {}, not {}", wanted, given));
}

const Json& Field::expect(Kind kind, std::string_view wanted) const {
  if (!is(kind)) reject_value(wanted);
  return *value_;
}

Field Field::operator[](std::string_view key) const {
  const char* separator = path_.ends_with(':') ? " " : ".";  // after a file's name
  if (path_.empty()) separator = "";
  return {value_ ? expect(Kind::Object, "an object").find(key) : nullptr,
          path_ + separator + std::string(key), *folder_};
}

void Field::allow(const std::vector<std::string>& keys) const {
  if (!value_) return;
  for (const Json& member : expect(Kind::Object, "an object").items)
    if (std::ranges::count(keys, member.key) == 0)
      (*this)[member.key].reject("is an unknown key; " + suggest(member.key, keys));
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  for (const Json& item : expect(Kind::List, "a list").items)
    fields.emplace_back(&item, path_ + "[" + std::to_string(fields.size()) + "]", *folder_);
  return fields;
}

std::vector<Field> Field::one_or_many() const {
  if (!value_) return {};
  return is(Kind::List) ? items() : std::vector{*this};
}

Index Field::integer(Index least, Index most) const {
  if (is(Kind::Number) && value_->integer >= least && value_->integer <= most)
    return *value_->integer;
  const bool too_large = is(Kind::Number) && value_->number >= static_cast<double>(most);
  reject_value(too_large ? std::format("at most {}", most)
                         : std::format("a whole number of at least {}", least));
}

double Field::number(const Range& range) const {
  const double number = expect(Kind::Number, range.words).number;
  if (number < range.least || number > range.most) reject_value(range.words);
  return number;
}

std::string Field::string() const { return expect(Kind::String, "a string").text; }

Path Field::path() const {
  const std::string& text = expect(Kind::String, "a path").text;
  if (text.empty() || text.find('\0') != std::string::npos) reject_value("a path");
  return *folder_ / text;
}

Json Field::object() const {
  return value_ ? expect(Kind::Object, "an object") : Json{.kind = Kind::Object};
}

std::string Field::object_text() const { return to_text(object()); }

void Field::read(bool& target) const {
  if (value_) target = expect(Kind::Boolean, "true or false").number != 0;
}

std::size_t Field::choice(const std::vector<std::string>& words) const {
  const std::string& word = expect(Kind::String, "a name such as \"" + words.front() + '"').text;
  const auto found = std::ranges::find(words, word);
  if (found == words.end())
    reject(std::format(R"(cannot be "{}"; {})", word, suggest(word, words)));
  return found - words.begin();
}

void check_version(const Field& root) {
  if (root["version"] && root["version"].integer(1) != 1)
    root["version"].reject("is newer than this Snug, which reads version 1");
}

}  // namespace snug::config
