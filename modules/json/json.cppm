// Reading the JSON that people write, with errors that name the place at fault.
module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module snug.json;

import snug.core;

// Only the files that make or take apart a value include Boost.
extern "C++" {
namespace boost::json {
class value;
}
}

export namespace snug::json {

using Value = boost::json::value;

/// An Unread value is a flawed member of a LazyObject.
enum class Kind : std::uint8_t { Empty, Boolean, Number, String, List, Object, Unread };

/// The numbers that a key accepts.
struct Range {
  double least;
  double most;
  const char* words;
};

inline constexpr double largest_float = std::numeric_limits<float>::max();
inline constexpr Range any_number{-largest_float, largest_float, "a number"};
inline constexpr Range not_negative{0, largest_float, "a number that is not negative"};
inline constexpr Range positive{1e-38, largest_float, "a number above 0"};
inline constexpr Range probability{0, 1, "a number from 0 to 1"};
inline constexpr Range below_one{0, 1 - 1e-12, "a number from 0 to just below 1"};

/// A place in a document, which is empty if it is absent or null. Reading an empty one without a
/// default, or one of the wrong type, throws an InputError that gives its path.
class Field {
 public:
  /// The root of a document, which it keeps alive. Paths in it are relative to `folder`.
  explicit Field(Value root, std::string where = {}, std::filesystem::path folder = {});
  static Field unread(const std::string& flaw, std::string where);

  explicit operator bool() const { return kind_ != Kind::Empty; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is(std::string_view word) const { return is(Kind::String) && string() == word; }
  const Value& value() const { return *value_; }
  const std::string& where() const { return where_; }
  [[noreturn]] void reject(const std::string& fault) const;

  Field operator[](std::string_view key) const;
  // These two count a member that is null.
  bool has(std::string_view key) const;
  std::vector<std::string> keys() const;
  /// Refuses any other key, and names the nearest of these.
  void allow(const std::vector<std::string>& known) const;
  std::vector<Field> items() const;
  /// A list's items, a lone value as a list of one, or nothing.
  std::vector<Field> one_or_many() const;

  /// The value if it is a whole number in any spelling, such as 1e4.
  std::optional<Index> whole() const;
  Index integer(Index least, Index most = INT32_MAX) const;
  double number(const Range& range) const;
  std::string string() const;
  std::filesystem::path path() const;
  /// A path as it is written, and what it is relative to.
  std::string path_text() const;
  const std::filesystem::path& folder() const;
  /// An object on one line, the same for all spellings of its numbers; "{}" if the field is empty.
  std::string object_text() const;

  // These leave `target` as it is where the field is empty.
  void read(bool& target) const;
  template <class T>
  void read(T& target, Index least, Index most = INT32_MAX) const {
    if (*this) target = integer(least, most);
  }
  template <class T>
  void read(T& target, const Range& range) const {
    if (*this) target = static_cast<T>(number(range));
  }

  /// The position of the value among `words`.
  std::size_t choice(const std::vector<std::string>& words) const;
  /// `words` are in the order of the enumeration's values.
  template <class Enum>
  void choose(Enum& target, const std::vector<std::string>& words) const {
    if (*this) target = static_cast<Enum>(choice(words));
  }

 private:
  struct Document;

  Field(std::shared_ptr<const Document> document, const Value& value, std::string where);
  const Value& expect(Kind kind, std::string_view wanted) const;
  [[noreturn]] void reject_value(std::string_view wanted) const;

  std::shared_ptr<const Document> document_;
  const Value* value_;
  Kind kind_;
  std::string where_;
};

inline constexpr Bytes largest_document = mib;

/// Accepts comments and trailing commas. Throws InputError for a repeated key, and with a line and
/// column for bad syntax or for a part that is past its limit.
Value parse_value(std::string_view text, Bytes most = largest_document);

struct ParseOptions {
  std::filesystem::path folder;
  /// Each is "a.b=VALUE", where VALUE is JSON or else a string, and a number picks from a list.
  std::span<const std::string> overrides;
  Bytes most = largest_document;
};

Field parse(std::string_view text, const ParseOptions& options = {});

/// An object that another program wrote and will read again, such as a config.json. Each member is
/// kept as it was written and parsed only when asked for, so a long or flawed one does no harm.
class LazyObject {
 public:
  LazyObject() = default;
  /// Of a repeated key the last counts. Throws InputError if the members cannot be told apart.
  explicit LazyObject(std::string_view text);

  bool has(const std::string& key) const { return members_.contains(key); }
  Field operator[](const std::string& key) const;
  /// A member that is an object of any length. It is empty if the member is absent or null.
  LazyObject object(const std::string& key) const;
  Index size() const { return std::ssize(keys_); }
  void set(const std::string& key, const Value& value);
  void erase(const std::string& key);
  /// The whole file, with its keys in their order.
  std::string text() const;

  std::string prefix;  ///< what messages put before a key

 private:
  std::vector<std::string> keys_;
  std::map<std::string, std::string> members_;
};

}  // namespace snug::json

namespace snug::json {

void require_text(std::string_view text);
/// Throws InputError with the line and column.
[[noreturn]] void fail_at(std::string_view text, std::size_t offset, std::string_view fault);

}  // namespace snug::json
