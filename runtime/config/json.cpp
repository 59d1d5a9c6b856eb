module;
#include <algorithm>
#include <boost/json.hpp>
#include <boost/json/basic_parser_impl.hpp>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.config;

import :json;

namespace snug::config {
namespace {

namespace json = boost::json;
using Kind = Json::Kind;

constexpr std::size_t most_depth = 64;
constexpr Index most_values = 2'000'000;

/// Receives the parser's events. Boost's own tree would let a repeated key pass in silence.
class TreeBuilder {
 public:
  using Status = boost::system::error_code;
  static constexpr std::size_t max_object_size = 10'000;
  static constexpr std::size_t max_array_size = 200'000;
  static constexpr std::size_t max_key_size = 64 * kib;
  static constexpr std::size_t max_string_size = max_key_size;

  /// Unless it `keeps` them, it only counts the values.
  explicit TreeBuilder(bool keeps) : keeps_(keeps) {}

  Json take() { return std::move(open_.front().items.front()); }

  static bool on_document_begin(Status& /*status*/) { return true; }
  static bool on_document_end(Status& /*status*/) { return true; }
  static bool on_comment_part(json::string_view /*text*/, Status& /*status*/) { return true; }
  static bool on_comment(json::string_view /*text*/, Status& /*status*/) { return true; }
  static bool on_number_part(json::string_view /*text*/, Status& /*status*/) { return true; }

  bool on_object_begin(Status& /*status*/) { return open(Kind::Object); }
  bool on_array_begin(Status& /*status*/) { return open(Kind::List); }
  bool on_object_end(std::size_t /*size*/, Status& /*status*/) { return close(); }
  bool on_array_end(std::size_t /*size*/, Status& /*status*/) { return close(); }

  bool on_key_part(json::string_view part, std::size_t /*size*/, Status& /*status*/) {
    key_ += part;
    return true;
  }
  bool on_key(json::string_view part, std::size_t /*size*/, Status& /*status*/) {
    key_ += part;
    return true;
  }
  bool on_string_part(json::string_view part, std::size_t /*size*/, Status& /*status*/) {
    text_ += part;
    return true;
  }
  bool on_string(json::string_view part, std::size_t /*size*/, Status& /*status*/) {
    return add({.kind = Kind::String, .text = std::exchange(text_, {}).append(part)});
  }

  bool on_int64(std::int64_t value, json::string_view /*text*/, Status& /*status*/) {
    return add({.kind = Kind::Number, .number = static_cast<double>(value), .integer = value});
  }
  bool on_uint64(std::uint64_t value, json::string_view /*text*/, Status& /*status*/) {
    return add({.kind = Kind::Number, .number = static_cast<double>(value)});
  }
  bool on_double(double value, json::string_view /*text*/, Status& /*status*/) {
    const bool whole = std::abs(value) <= 0x1p53 && value == std::floor(value);  // such as 1e4
    return add({.kind = Kind::Number,
                .number = value,
                .integer = whole ? std::optional(static_cast<std::int64_t>(value)) : std::nullopt});
  }
  bool on_bool(bool value, Status& /*status*/) {
    return add({.kind = Kind::Boolean, .number = value ? 1.0 : 0.0});
  }
  bool on_null(Status& /*status*/) { return add({}); }

 private:
  bool add(Json value) {
    value.key = std::exchange(key_, {});
    return keep(std::move(value));
  }
  bool open(Kind kind) {
    open_.push_back({.kind = kind, .key = std::exchange(key_, {})});
    return true;
  }
  bool close() {
    if (open_.back().kind == Kind::Object) check_keys();
    Json done = std::move(open_.back());
    open_.pop_back();
    return keep(std::move(done));
  }
  bool keep(Json&& value) {
    if (++values_ > most_values)
      throw InputError(std::format("it has more than {} values", most_values));
    if (keeps_) open_.back().items.push_back(std::move(value));
    return true;
  }

  void check_keys() const {
    std::vector<std::string_view> keys;
    for (const Json& member : open_.back().items) keys.emplace_back(member.key);
    std::ranges::sort(keys);
    if (const auto twice = std::ranges::adjacent_find(keys); twice != keys.end())
      throw InputError("the key " + path_of(*twice) + " is repeated");
  }

  std::string path_of(std::string_view key) const {
    std::string path;
    for (std::size_t depth = 2; depth < open_.size(); ++depth)
      path += open_[depth - 1].kind == Kind::List
                  ? std::format("[{}]", open_[depth - 1].items.size())
                  : "." + open_[depth].key;
    path.append(".").append(key);
    return path.substr(path.starts_with('.') ? 1 : 0);
  }

  bool keeps_;
  Index values_ = 0;
  std::vector<Json> open_{1};  ///< a holder for the root, then each container that is still open
  std::string key_;
  std::string text_;
};

std::string fault_of(const boost::system::error_code& error) {
  if (error == json::error::too_deep)
    return std::format("not valid JSON for Snug, since it nests more than {} deep", most_depth);
  if (error == json::error::object_too_large)
    return std::format("an object has more than {} keys", TreeBuilder::max_object_size);
  if (error == json::error::array_too_large)
    return std::format("a list has more than {} items", TreeBuilder::max_array_size);
  if (error == json::error::key_too_large || error == json::error::string_too_large)
    return std::format("a string is longer than {} KiB", TreeBuilder::max_string_size / kib);
  return std::format("not valid JSON ({})", error ? error.message() : "text after the end");
}

json::value to_boost(const Json& value) {
  if (value.kind == Kind::Null) return nullptr;
  if (value.kind == Kind::Boolean) return value.number != 0;
  if (value.kind == Kind::String) return json::string(value.text);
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

Json parse_json(std::string_view text, Bytes most) {
  require_size(std::ssize(text), most);
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) throw InputError("it is empty");
  json::parse_options options;
  options.max_depth = most_depth;
  options.numbers = json::number_precision::precise;
  options.allow_comments = options.allow_trailing_commas = options.allow_invalid_utf8 = true;
  // A tree takes up to sixty times the memory of its text, so none is built that is then refused.
  for (bool keeps = false;; keeps = true) {
    json::basic_parser<TreeBuilder> parser(options, keeps);
    boost::system::error_code error;
    const std::size_t used = parser.write_some(false, text.data(), text.size(), error);
    const std::string_view before = text.substr(0, used);
    if (error || used < text.size())
      throw InputError(std::format("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                                   used - before.rfind('\n'), fault_of(error)));
    if (keeps) return parser.handler().take();
  }
}

std::string to_text(const Json& json) { return json::serialize(to_boost(json)); }

void apply_override(Json& root, std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || equals == 0)
    throw InputError(std::format("--set {}: expected KEY=VALUE", assignment));
  const std::string_view key = assignment.substr(0, equals);
  const std::string_view text = assignment.substr(equals + 1);

  if (std::cmp_greater_equal(std::ranges::count(key, '.'), most_depth))
    throw InputError(std::format("--set: a key nests more than {} deep", most_depth));

  Json value{.kind = Kind::String, .text = std::string(text)};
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
