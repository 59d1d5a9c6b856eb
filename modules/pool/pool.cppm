// A pool for a host's own temporaries; see docs/guide/own-loop.md.
module;
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory_resource>
#include <mutex>
#include <unordered_map>

export module snug.pool;

import snug.core;

export namespace snug {

/// Which idle block may serve a request.
enum class Reuse : std::uint8_t {
  None,
  Conservative,  ///< one of the same size
  Aggressive,    ///< the smallest that is large enough
};

struct PoolOptions {
  Bytes cap = 256 * mib;  ///< on idle blocks; the longest idle are freed to keep it
  Reuse reuse = Reuse::Aggressive;
  Bytes alignment = 64;    ///< the least; sizes are rounded up to it
  Index min_requests = 1;  ///< for a size, before its blocks are kept
  std::pmr::memory_resource* upstream = std::pmr::new_delete_resource();
};

struct PoolStatistics {
  Index hits = 0;
  Index misses = 0;
  Index returns = 0;       ///< blocks that came back and were kept
  Bytes bytes_held = 0;    ///< in idle blocks
  Bytes bytes_in_use = 0;  ///< in blocks that are out
};

/// Any number of threads may use one at once. It must outlive its blocks.
class BufferPool final : public std::pmr::memory_resource {
 public:
  explicit BufferPool(const PoolOptions& options = {});
  BufferPool(const BufferPool&) = delete;
  ~BufferPool() override;

  PoolStatistics statistics() const;
  /// Frees idle blocks, the longest idle first, until it holds at most `bytes`.
  void trim(Bytes bytes);
  /// Frees every idle block, and starts all counts anew.
  void clear();

 private:
  struct Block;
  using Blocks = std::list<Block>;
  using BySize = std::multimap<Bytes, Blocks::iterator>;
  struct Block {
    void* address;
    Bytes size;
    std::size_t alignment;
    BySize::iterator entry;  ///< while it is idle
  };

  void* do_allocate(std::size_t bytes, std::size_t alignment) override;
  void do_deallocate(void* address, std::size_t bytes, std::size_t alignment) override;
  bool do_is_equal(const memory_resource& other) const noexcept override { return this == &other; }

  BySize::iterator find_idle(Bytes size, std::size_t alignment);
  void count_request(Bytes size);
  bool is_pooled(Bytes size) const;
  void release(const Block& block) const;
  void shrink_to(Bytes bytes);

  PoolOptions options_;
  mutable std::mutex mutex_;
  Blocks idle_;  ///< the longest idle first
  BySize idle_by_size_;
  std::unordered_map<void*, Block> in_use_;
  std::unordered_map<Bytes, Index> requests_;
  PoolStatistics statistics_;
};

}  // namespace snug
