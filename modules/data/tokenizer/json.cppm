// A tokenizer's file as a small tree, with the two long lists of tokenizer.json streamed.
module;
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer:json;

import snug.streams;
import snug.tokenizer;

namespace snug::data::tokenization {

/// An accessor throws InputError if the value is of another kind.
struct Json {
  using Kind = JsonKind;

  Kind kind = Kind::Null;
  std::string key;  ///< its own; in an array, the array's
  std::string text;
  double number = 0;
  std::vector<Json> items;

  bool is_null() const { return kind == Kind::Null; }
  /// Throws if there is no such member.
  const Json& at(std::string_view name) const;
  /// Null if there is no such member. Of a repeated key the last counts, as in Transformers.
  const Json& operator[](std::string_view name) const;

  const std::vector<Json>& list() const;
  const std::string& string() const;
  bool flag(bool if_null = false) const;
  std::optional<bool> optional_flag() const;
  Token id() const;
};

/// Called with model.vocab or model.merges, and one of its items.
using TakeItem = std::function<void(const Json& list, const Json& item)>;

using WantsKey = std::function<bool(std::string_view key)>;

/// The members of the file's object that are wanted, but for those items. The others may have any
/// size, and any flaw in their strings.
Json read_outline(const File& file, const WantsKey& wants, const TakeItem& take = {});

}  // namespace snug::data::tokenization
