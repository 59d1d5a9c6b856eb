module;
#include <algorithm>
#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <charconv>
#include <cstddef>
#include <format>
#include <ranges>
#include <set>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.json;

namespace snug::json {
namespace {

constexpr std::size_t most_depth = 64;
constexpr Index most_values = 2'000'000;

/// Finds what a tree would hide, which is a repeated key, and what would make a tree too large.
class Checker {
 public:
  static constexpr std::size_t max_object_size = 10'000;
  static constexpr std::size_t max_array_size = 200'000;
  static constexpr std::size_t max_string_size = 64 * kib;
  static constexpr std::size_t max_key_size = max_string_size;

  bool on_key_part(std::string_view part, auto&&... /*rest*/) {
    key_ += part;
    return true;
  }
  bool on_key(std::string_view part, auto&&... /*rest*/) {
    Level& level = levels_.back();
    level.key = std::exchange(key_, {}).append(part);
    if (!level.keys.insert(level.key).second)
      throw InputError("the key " + path() + " is repeated");
    return true;
  }
  bool on_object_begin(auto&&... /*rest*/) { return open(); }
  bool on_array_begin(auto&&... /*rest*/) { return open(); }
  bool on_object_end(auto&&... /*rest*/) { return close(); }
  bool on_array_end(auto&&... /*rest*/) { return close(); }
  bool on_string(std::string_view /*text*/, auto&&... /*rest*/) { return count(); }
  bool on_int64(auto /*number*/, std::string_view /*text*/, auto&&... /*rest*/) { return count(); }
  bool on_uint64(auto /*number*/, std::string_view /*text*/, auto&&... /*rest*/) { return count(); }
  bool on_double(auto /*number*/, std::string_view /*text*/, auto&&... /*rest*/) { return count(); }
  bool on_bool(auto&&... /*rest*/) { return count(); }
  bool on_null(auto&&... /*rest*/) { return count(); }
  static bool on_string_part(std::string_view /*text*/, auto&&... /*rest*/) { return true; }
  static bool on_number_part(std::string_view /*text*/, auto&&... /*rest*/) { return true; }
  static bool on_comment_part(std::string_view /*text*/, auto&&... /*rest*/) { return true; }
  static bool on_comment(std::string_view /*text*/, auto&&... /*rest*/) { return true; }
  static bool on_document_begin(auto&&... /*rest*/) { return true; }
  static bool on_document_end(auto&&... /*rest*/) { return true; }

 private:
  struct Level {
    std::set<std::string> keys;  ///< none in a list
    std::string key;
    Index items = 0;
  };

  bool count() {
    if (++values_ > most_values)
      throw InputError(std::format("it has more than {} values", most_values));
    if (!levels_.empty()) ++levels_.back().items;
    return true;
  }
  bool open() {
    count();
    levels_.emplace_back();
    return true;
  }
  bool close() {
    levels_.pop_back();
    return true;
  }
  std::string path() const {
    std::string text;
    for (const Level& level : levels_)
      text += level.keys.empty() ? std::format("[{}]", level.items - 1)
                                 : (text.empty() ? "" : ".") + level.key;
    return text;
  }

  std::vector<Level> levels_;
  std::string key_;
  Index values_ = 0;
};

std::string describe(const boost::system::error_code& error) {
  using enum boost::json::error;
  if (error == too_deep)
    return std::format("not valid JSON for Snug, since it nests more than {} deep", most_depth);
  if (error == object_too_large)
    return std::format("an object has more than {} keys", Checker::max_object_size);
  if (error == array_too_large)
    return std::format("a list has more than {} items", Checker::max_array_size);
  if (error == string_too_large || error == key_too_large)
    return std::format("a string is longer than {} KiB", Checker::max_string_size / kib);
  return std::format("not valid JSON ({})", error.message());
}

/// The item or member that one step of an override's key names. A missing member is added.
Value& step_into(Value& parent, std::string_view step, std::string_view key) {
  if (parent.is_object()) return parent.get_object()[step];
  if (!parent.is_array()) return parent.emplace_object()[step];
  boost::json::array& list = parent.get_array();
  std::size_t index = 0;
  const auto [end, error] = std::from_chars(step.data(), step.data() + step.size(), index);
  if (error != std::errc{} || end != step.data() + step.size() || index >= list.size())
    throw InputError(
        std::format(R"(--set {}: "{}" is no index into a list of {})", key, step, list.size()));
  return list[index];
}

void apply_override(Value& root, std::string_view assignment) {
  const std::size_t equals = assignment.find('=');
  if (equals == std::string_view::npos || equals == 0)
    throw InputError(std::format("--set {}: expected KEY=VALUE", assignment));
  const std::string_view key = assignment.substr(0, equals);
  const std::string_view text = assignment.substr(equals + 1);
  if (std::cmp_greater_equal(std::ranges::count(key, '.'), most_depth))
    throw InputError(std::format("--set: a key nests more than {} deep", most_depth));

  Value* target = &root;
  for (const auto step : std::views::split(key, '.'))
    target = &step_into(*target, std::string_view(step.begin(), step.end()), key);
  try {
    *target = parse_value(text);
  } catch (const InputError& error) {
    if (text.starts_with('{') || text.starts_with('['))
      throw InputError(std::format("--set {}: {}", key, error.what()));
    target->emplace_string() = text;
  }
}

}  // namespace

void require_text(std::string_view text) {
  if (text.find_first_not_of(" \t\r\n") == std::string_view::npos) throw InputError("it is empty");
}

void fail_at(std::string_view text, std::size_t offset, std::string_view fault) {
  const std::string_view before = text.substr(0, offset);
  throw InputError(std::format("line {}, column {}: {}", std::ranges::count(before, '\n') + 1,
                               before.size() - before.rfind('\n'), fault));
}

Value parse_value(std::string_view text, Bytes most) {
  require_size(std::ssize(text), most);
  require_text(text);
  // Boost ends a // comment only at a line feed, and some editors end lines without one.
  std::string lines(text.find("//") == std::string_view::npos ? "" : text);
  for (std::size_t at = 0; at < lines.size(); ++at)
    if (lines[at] == '\r' && lines[at + 1] != '\n') lines[at] = '\n';
  if (!lines.empty()) text = lines;

  const boost::json::parse_options options{.max_depth = most_depth,
                                           .numbers = boost::json::number_precision::precise,
                                           .allow_comments = true,
                                           .allow_trailing_commas = true,
                                           .allow_invalid_utf8 = true};
  boost::system::error_code error;
  const std::size_t used = boost::json::basic_parser<Checker>(options).write_some(
      /*more=*/false, text.data(), text.size(), error);
  if (error) fail_at(text, used, describe(error));
  if (used < text.size()) fail_at(text, used, "not valid JSON (text after the end)");
  return boost::json::parse(text, {}, options);
}

Field parse(std::string_view text, const ParseOptions& options) {
  Value root = parse_value(text, options.most);
  for (const std::string& assignment : options.overrides) apply_override(root, assignment);
  return Field(std::move(root), "", options.folder);
}

}  // namespace snug::json
