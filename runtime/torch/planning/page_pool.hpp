// Blocks of whole pages, which are reused without page faults.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <set>
#include <unordered_map>
#include <utility>

namespace snug_torch {

/// It unmaps as many spare pages as it maps new ones, so it never holds more than was once in use
/// at one time. It is for one thread at a time.
class PagePool {
 public:
  static std::size_t page_bytes();

  /// Null if it cannot.
  void* take(std::size_t bytes);
  /// False if the block is not the pool's.
  bool give_back(void* block);
  void shrink_to(std::size_t spare_bytes);

 private:
  using Address = std::uintptr_t;

  void add_spare(Address start, std::size_t bytes);
  void remove_spare(Address start, std::size_t bytes);

  std::unordered_map<Address, std::size_t> taken_;
  std::map<Address, std::size_t> spare_;  ///< no two of these touch
  std::set<std::pair<std::size_t, Address>> spare_by_size_;
  std::size_t spare_bytes_ = 0;
};

}  // namespace snug_torch
