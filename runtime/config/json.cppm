module;
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.config:json;

import snug.core;

namespace snug::config {

/// A parsed document. Snug's own tree, so that its readers need not compile Boost.JSON.
struct Json {
  enum class Kind : std::uint8_t { Null, Boolean, Number, String, List, Object, Unread };

  Kind kind = Kind::Null;
  std::string key;    ///< its name, inside an object
  std::string text;   ///< a string's content, or the spelling of a number or of what is unread
  double number = 0;  ///< or a boolean, as 0 or 1
  std::optional<std::int64_t> integer;  ///< if the number is a whole one
  std::vector<Json> items;

  const Json* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  /// Adds a member to an object, or replaces the one with that key.
  void set(std::string_view name, Json value);
};

inline Json string_json(std::string text) {
  return {.kind = Json::Kind::String, .text = std::move(text)};
}

inline constexpr Bytes largest_settings = mib;  ///< a run file
inline constexpr Bytes largest_model_file = 16 * mib;
inline constexpr std::size_t most_depth = 64;

/// Accepts comments and trailing commas. Throws InputError for a repeated key, and with a line and
/// column for bad syntax or for a part that is past its limit.
Json parse_json(std::string_view text, Bytes most = largest_settings);

/// An object that another program wrote, such as a config.json. A member that is long or flawed is
/// kept as Unread, and does no harm unless it is asked for. Of a repeated key the last counts.
Json parse_model_file(std::string_view text);
/// Why a member is Unread.
std::string flaw_of(const Json& unread);

/// On one line, and the same for all spellings of a number.
std::string to_text(const Json& json);
/// A member to a line, with numbers and unread members as they were written.
std::string to_model_file(const Json& object);

/// Applies "a.b=VALUE", where VALUE is JSON or else a string, and a number picks from a list.
void apply_override(Json& root, std::string_view assignment);

}  // namespace snug::config
