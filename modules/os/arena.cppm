module;
#include <cstddef>
#include <span>
#include <utility>

export module snug.os:arena;

import snug.core;

export namespace snug {

/// Zeroed memory, all of it resident from the start, so that no later step takes a page fault.
class Arena {
 public:
  explicit Arena(Bytes size);
  Arena(Arena&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  Arena& operator=(Arena other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~Arena();

  std::span<std::byte> bytes() const { return bytes_; }
  /// Keeps it out of swap. Throws Error if the system refuses.
  void lock() const;

  /// Hands the pages past the first `kept` bytes to the system. They come back, zeroed, when used.
  void release_after(Bytes kept) const;
  /// Keeps the first `kept` bytes without copying them, and zeroes the rest. It may move.
  void resize(Bytes size, Bytes kept);

 private:
  std::span<std::byte> bytes_;
};

}  // namespace snug
