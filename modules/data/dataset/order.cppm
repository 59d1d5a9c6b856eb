module;
#include <optional>

export module snug.dataset:order;

import snug.core;

export namespace snug::data {

/// An order in which to visit `size` samples: a seeded shuffle, or with no key the file's own.
/// Any position can be asked for directly, and nothing is stored per sample.
class Order {
 public:
  explicit Order(Index size, std::optional<RandomKey> key = std::nullopt)
      : size_(size), key_(key) {}

  Index size() const { return size_; }
  Index operator[](Index position) const;

 private:
  Index size_;
  std::optional<RandomKey> key_;
};

}  // namespace snug::data
