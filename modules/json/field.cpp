module;
#include <algorithm>
#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>
#include <cmath>
#include <cstddef>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.json;

namespace snug::json {
namespace {

Kind kind_of(const Value& value) {
  if (value.is_null()) return Kind::Empty;
  if (value.is_bool()) return Kind::Boolean;
  if (value.is_number()) return Kind::Number;
  if (value.is_string()) return Kind::String;
  return value.is_array() ? Kind::List : Kind::Object;
}

std::optional<Index> whole_number(const Value& value) {
  if (value.is_int64()) return value.get_int64();
  const double* number = value.if_double();
  if (!number || std::abs(*number) > 0x1p53 || *number != std::floor(*number)) return std::nullopt;
  return static_cast<Index>(*number);
}

void normalize_numbers(Value& value) {
  if (value.is_array()) std::ranges::for_each(value.get_array(), normalize_numbers);
  if (value.is_object())
    for (auto& member : value.get_object()) normalize_numbers(member.value());
  if (const auto whole = whole_number(value))
    value = *whole;
  else if (value.is_number())
    value = value.to_number<double>();
}

std::string text_of(Value value, bool names_infinity = false) {
  normalize_numbers(value);
  return boost::json::serialize(value, {.allow_infinity_and_nan = names_infinity});
}

}  // namespace

struct Field::Document {
  Value root;
  std::filesystem::path folder;
};

Field::Field(Value root, std::string where, std::filesystem::path folder)
    : document_(new Document{std::move(root), std::move(folder)}),
      value_(&document_->root),
      kind_(kind_of(*value_)),
      where_(std::move(where)) {}

Field::Field(std::shared_ptr<const Document> document, const Value& value, std::string where)
    : document_(std::move(document)),
      value_(&value),
      kind_(kind_of(value)),
      where_(std::move(where)) {}

Field Field::unread(const std::string& flaw, std::string where) {
  Field field(Value(flaw), std::move(where));
  field.kind_ = Kind::Unread;
  return field;
}

void Field::reject(const std::string& fault) const {
  throw InputError((where_.empty() ? "the document" : where_) + " " + fault);
}

void Field::reject_value(std::string_view wanted) const {
  if (!*this) reject(std::format("is required: {}", wanted));
  if (is(Kind::Unread))
    reject(std::format("has a value that cannot be read ({})", value_->get_string().c_str()));
  std::string given = text_of(*value_, /*names_infinity=*/true);
  if (is(Kind::Number) && !whole() && std::isfinite(value_->to_number<double>()))
    given = std::format("{}", value_->to_number<double>());
  if (given.size() > 40) given = given.substr(0, 37) + "...";
  reject(std::format("must be {}, not {}", wanted, given));
}

const Value& Field::expect(Kind kind, std::string_view wanted) const {
  if (!is(kind)) reject_value(wanted);
  return *value_;
}

Field Field::operator[](std::string_view key) const {
  static const Value absent;
  const Value* member =
      *this ? expect(Kind::Object, "an object").get_object().if_contains(key) : nullptr;
  return {document_, member ? *member : absent,
          (where_.empty() ? "" : where_ + ".") + std::string(key)};
}

bool Field::has(std::string_view key) const { return std::ranges::count(keys(), key) > 0; }

std::vector<std::string> Field::keys() const {
  std::vector<std::string> found;
  if (!*this) return found;
  for (const auto& member : expect(Kind::Object, "an object").get_object())
    found.emplace_back(member.key());
  return found;
}

void Field::allow(const std::vector<std::string>& known) const {
  for (const std::string& key : keys())
    if (std::ranges::count(known, key) == 0)
      (*this)[key].reject("is an unknown key; " + suggest(key, known));
}

std::vector<Field> Field::items() const {
  std::vector<Field> fields;
  for (const Value& item : expect(Kind::List, "a list").get_array())
    fields.push_back({document_, item, where_ + "[" + std::to_string(fields.size()) + "]"});
  return fields;
}

std::vector<Field> Field::one_or_many() const {
  if (!*this) return {};
  return is(Kind::List) ? items() : std::vector{*this};
}

std::optional<Index> Field::whole() const { return whole_number(*value_); }

Index Field::integer(Index least, Index most) const {
  if (const auto found = whole(); found && *found >= least && *found <= most) return *found;
  const bool too_large =
      is(Kind::Number) && value_->to_number<double>() >= static_cast<double>(most);
  reject_value(too_large ? std::format("at most {}", most)
                         : std::format("a whole number of at least {}", least));
}

double Field::number(const Range& range) const {
  const auto found = expect(Kind::Number, range.words).to_number<double>();
  if (std::isnan(found) || found < range.least || found > range.most) reject_value(range.words);
  return found;
}

std::string Field::string() const {
  return std::string(expect(Kind::String, "a string").get_string());
}

const std::filesystem::path& Field::folder() const { return document_->folder; }

std::filesystem::path Field::path() const {
  return is(".") && !folder().empty() ? folder() : folder() / path_text();
}

std::string Field::path_text() const {
  const std::string_view text = expect(Kind::String, "a path").get_string();
  if (text.empty() || text.find('\0') != std::string::npos) reject_value("a path");
  return std::string(text);
}

std::string Field::object_text() const {
  return *this ? text_of(expect(Kind::Object, "an object")) : "{}";
}

void Field::read(bool& target) const {
  if (*this) target = expect(Kind::Boolean, "true or false").get_bool();
}

std::size_t Field::choice(const std::vector<std::string>& words) const {
  const std::string_view word =
      expect(Kind::String, "a name such as \"" + words.front() + '"').get_string();
  const auto found = std::ranges::find(words, word);
  if (found == words.end())
    reject(std::format(R"(cannot be "{}"; {})", word, suggest(word, words)));
  return found - words.begin();
}

}  // namespace snug::json
