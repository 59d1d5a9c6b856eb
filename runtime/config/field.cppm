module;
#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.config:field;

import snug.config;
import :json;

namespace snug::config {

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

inline constexpr Index most_blocks = 1000;
inline constexpr Index most_width = 1 << 26;  ///< and most of a transformer's other sizes

/// A place in a document, which may be empty. Reading an empty one without a default, or one of
/// the wrong type, throws an InputError that gives its path.
class Field {
 public:
  Field(const Json* value, std::string path, const Path& folder)
      : value_(value && value->kind != Json::Kind::Null ? value : nullptr),
        path_(std::move(path)),
        folder_(&folder) {}

  explicit operator bool() const { return value_ != nullptr; }
  bool is(Json::Kind kind) const { return value_ != nullptr && value_->kind == kind; }
  bool is(std::string_view word) const { return is(Json::Kind::String) && value_->text == word; }
  const std::string& where() const { return path_; }
  [[noreturn]] void reject(const std::string& fault) const;

  Field operator[](std::string_view key) const;
  /// Refuses any other key, and names the nearest of these.
  void allow(const std::vector<std::string>& keys) const;
  std::vector<Field> items() const;
  /// A list's items, a lone value as a list of one, or nothing.
  std::vector<Field> one_or_many() const;

  Index integer(Index least, Index most = INT32_MAX) const;
  double number(const Range& range) const;
  std::string string() const;
  /// Relative to the document's folder.
  Path path() const;
  /// An object, which is empty if the field is.
  Json object() const;
  /// An object as JSON; "{}" if the field is empty.
  std::string object_text() const;

  // These leave `target` as it is where the field is empty.
  void read(bool& target) const;
  template <class T>
  void read(T& target, Index least) const {
    if (*this) target = integer(least);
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
  const Json& expect(Json::Kind kind, std::string_view wanted) const;
  [[noreturn]] void reject_value(std::string_view wanted) const;

  const Json* value_;
  std::string path_;
  const Path* folder_;
};

/// Checks a document's optional "version".
void check_version(const Field& root);

Model read_model(const Field& model);
Transformer read_transformer(const Field& model);
/// Each reads its family's part of a config.json. `own` holds the keys that the run itself gave, of
/// which it refuses any that it does not know.
void read_gpt2(const Field& config, const Field& own, Transformer& model);
void read_llama(const Field& config, const Field& own, Transformer& model);
/// Transformers has three keys for RoPE, of which one may hide another. Makes those in `config`
/// agree on the run's `own` settings, and for the rest on those of the folder's `base`.
void settle_rope(const Json& base, const Json& own, Json& config);
/// Adds the keys that both families have.
std::vector<std::string> with_common_keys(std::vector<std::string> keys);
Activation read_activation(const Field& name, Activation otherwise);
void refuse_if_true(const Field& flag);
Data read_data(const Field& data, bool tokens);

}  // namespace snug::config
