module;
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

export module snug.textio:decoder;

export namespace snug {

/// Turns bytes into UTF-8, a piece at a time.
class Decoder {
 public:
  /// `encoding` is a name that iconv knows, or it throws InputError. `unit` is its smallest
  /// character's size.
  explicit Decoder(const std::string& encoding, std::size_t unit = 1);
  Decoder(Decoder&& other) noexcept
      : converter_(std::exchange(other.converter_, nullptr)),
        unit_(other.unit_),
        unfinished_(std::move(other.unfinished_)),
        has_replaced_(other.has_replaced_) {}
  ~Decoder();

  /// A character may be split between two pieces. What is no character becomes U+FFFD.
  std::string decode(std::string_view piece, bool is_last = true);
  bool has_replaced() const { return has_replaced_; }

 private:
  void* converter_;
  std::size_t unit_;
  std::string unfinished_;
  bool has_replaced_ = false;
};

}  // namespace snug
