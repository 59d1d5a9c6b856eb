module;
#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

export module snug.textio:decoder;

export namespace snug {

/// Turns bytes into UTF-8, a piece at a time.
class Decoder {
 public:
  /// `encoding` is a name that iconv knows, or it throws InputError. `unit` is its smallest
  /// character's size.
  explicit Decoder(const std::string& encoding, std::size_t unit = 1);

  /// A character may be split between two pieces. What is no character becomes U+FFFD.
  std::string decode(std::string_view piece, bool is_last = true);
  bool has_replaced() const { return has_replaced_; }

 private:
  std::unique_ptr<void, int (*)(void*)> converter_;
  std::size_t unit_;
  std::string unfinished_;
  bool has_replaced_ = false;
};

}  // namespace snug
