module;
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.config:json;

import snug.core;

namespace snug::config {

/// A parsed document. Snug's own tree, so that Boost.JSON is compiled in one file alone.
struct Json {
  enum class Kind : std::uint8_t { Null, Boolean, Number, String, List, Object };

  Kind kind = Kind::Null;
  std::string key;  ///< its name, inside an object
  std::string text;
  double number = 0;                    ///< or a boolean, as 0 or 1
  std::optional<std::int64_t> integer;  ///< if the number is a whole one
  std::vector<Json> items;

  const Json* find(std::string_view name) const;
  /// Adds a member to an object, or replaces the one with that key.
  void set(std::string_view name, Json value);
};

inline constexpr Bytes largest_settings = mib;  ///< a run file, or a model's config.json

/// Accepts comments and trailing commas. Throws InputError for a repeated key, and with a line and
/// column for bad syntax or for a part that is past its limit.
Json parse_json(std::string_view text, Bytes most = largest_settings);

std::string to_text(const Json& json);

/// Applies "a.b=VALUE", where VALUE is JSON or else a string, and a number picks from a list.
void apply_override(Json& root, std::string_view assignment);

}  // namespace snug::config
