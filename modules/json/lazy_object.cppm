module;
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <vector>

export module snug.json:lazy_object;

import :field;

namespace snug::json {

/// An object that another program wrote and will read again, such as a config.json. Each member is
/// kept as it was written and parsed only when asked for, so a long or flawed one does no harm.
export class LazyObject {
 public:
  LazyObject() = default;
  /// Of a repeated key the last counts. Throws InputError if the members cannot be told apart.
  explicit LazyObject(std::string_view text);

  bool has(const std::string& key) const { return members_.contains(key); }
  Field operator[](const std::string& key) const;
  void set(const std::string& key, const Value& value);
  void erase(const std::string& key);
  /// The whole file, with its keys in their order.
  std::string text() const;

  std::string prefix;  ///< what messages put before a key

 private:
  void set_text(const std::string& key, std::string_view text);

  std::vector<std::string> keys_;
  std::map<std::string, std::string> members_;
};

void require_text(std::string_view text);
/// Throws InputError with the line and column.
[[noreturn]] void fail_at(std::string_view text, std::size_t offset, std::string_view fault);

}  // namespace snug::json
