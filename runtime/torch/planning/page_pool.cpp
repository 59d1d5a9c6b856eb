#include "page_pool.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <iterator>
#include <limits>

namespace snug_torch {
namespace {

/// Each may be a mapping of its own, and Linux allows a process 65,530.
constexpr std::size_t most_blocks = 16384;

std::size_t in_whole_pages(std::size_t bytes) {
  const std::size_t page = PagePool::page_bytes();
  return (bytes + page - 1) / page * page;
}

}  // namespace

std::size_t PagePool::page_bytes() {
  static const auto bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  return bytes;
}

void* PagePool::take(std::size_t bytes) {
  if (taken_.size() >= most_blocks || bytes > std::numeric_limits<std::size_t>::max() / 2)
    return nullptr;
  bytes = in_whole_pages(bytes);
  if (const auto best = spare_by_size_.lower_bound({bytes, 0}); best != spare_by_size_.end()) {
    const auto [size, start] = *best;
    remove_spare(start, size);
    if (size > bytes) add_spare(start + bytes, size - bytes);
    taken_[start] = bytes;
    return std::bit_cast<void*>(start);
  }
  shrink_to(spare_bytes_ - std::min(bytes, spare_bytes_));
  void* block = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) return nullptr;
  madvise(block, bytes, MADV_HUGEPAGE);  // one fault then does for 512 pages
  taken_[std::bit_cast<Address>(block)] = bytes;
  return block;
}

bool PagePool::give_back(void* block) {
  const auto taken = taken_.extract(std::bit_cast<Address>(block));
  if (!taken) return false;
  Address start = taken.key();
  Address end = start + taken.mapped();
  if (const auto after = spare_.find(end); after != spare_.end()) {
    end += after->second;
    remove_spare(after->first, after->second);
  }
  if (const auto after = spare_.lower_bound(start); after != spare_.begin()) {
    if (const auto [before, size] = *std::prev(after); before + size == start) {
      remove_spare(before, size);
      start = before;
    }
  }
  add_spare(start, end - start);
  return true;
}

void PagePool::shrink_to(std::size_t spare_bytes) {
  while (spare_bytes_ > spare_bytes) {
    const auto [size, start] = *spare_by_size_.begin();  // the least likely to be of use
    const std::size_t cut = std::min(size, in_whole_pages(spare_bytes_ - spare_bytes));
    remove_spare(start, size);
    if (size > cut) add_spare(start + cut, size - cut);
    void* pages = std::bit_cast<void*>(start);
    if (munmap(pages, cut) != 0) madvise(pages, cut, MADV_DONTNEED);  // out of mappings
  }
}

void PagePool::add_spare(Address start, std::size_t bytes) {
  spare_.emplace(start, bytes);
  spare_by_size_.emplace(bytes, start);
  spare_bytes_ += bytes;
}

void PagePool::remove_spare(Address start, std::size_t bytes) {
  spare_.erase(start);
  spare_by_size_.erase({bytes, start});
  spare_bytes_ -= bytes;
}

}  // namespace snug_torch
