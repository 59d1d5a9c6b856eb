module;
#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <memory_resource>
#include <mutex>
#include <new>
#include <string>
#include <unordered_map>

module snug.pool;

namespace snug {

BufferPool::BufferPool(const PoolOptions& options) : options_(options) {
  if (options.cap < 0) throw InputError("a pool's cap must be at least 0");
  if (options.alignment < 1 || !std::has_single_bit(static_cast<std::uint64_t>(options.alignment)))
    throw InputError("a pool's alignment must be a power of two, not " +
                     std::to_string(options.alignment));
  if (options.min_requests < 1) throw InputError("a pool's min_requests must be at least 1");
  if (!options.upstream) throw InputError("a pool's upstream resource is null");
}

BufferPool::~BufferPool() { shrink_to(0); }

PoolStatistics BufferPool::statistics() const {
  const std::scoped_lock lock(mutex_);
  return statistics_;
}

void BufferPool::trim(Bytes bytes) {
  const std::scoped_lock lock(mutex_);
  shrink_to(bytes);
}

void BufferPool::clear() {
  const std::scoped_lock lock(mutex_);
  shrink_to(0);
  requests_.clear();
  statistics_ = {.bytes_in_use = statistics_.bytes_in_use};
}

void* BufferPool::do_allocate(std::size_t bytes, std::size_t alignment) {
  if (bytes > std::size_t{1} << 62) throw std::bad_alloc();
  Block block{.size = align_up(std::max<Bytes>(static_cast<Bytes>(bytes), 1), options_.alignment),
              .alignment = std::max<std::size_t>(alignment, options_.alignment)};
  const std::scoped_lock lock(mutex_);
  count_request(block.size);
  if (const auto found = find_idle(block.size, block.alignment); found != idle_by_size_.end()) {
    block = *found->second;
    idle_.erase(found->second);
    idle_by_size_.erase(found);
    statistics_.bytes_held -= block.size;
    ++statistics_.hits;
  } else {
    try {
      block.address = options_.upstream->allocate(block.size, block.alignment);
    } catch (const std::bad_alloc&) {
      shrink_to(0);
      block.address = options_.upstream->allocate(block.size, block.alignment);
    }
    ++statistics_.misses;
  }
  in_use_.emplace(block.address, block);
  statistics_.bytes_in_use += block.size;
  return block.address;
}

void BufferPool::do_deallocate(void* address, std::size_t /*bytes*/, std::size_t /*alignment*/) {
  const std::scoped_lock lock(mutex_);
  const auto entry = in_use_.extract(address);
  if (!entry) throw InputError("a pool got back a block that it does not have out");
  const Block& block = entry.mapped();
  statistics_.bytes_in_use -= block.size;
  if (!is_pooled(block.size)) {
    release(block);
    return;
  }
  shrink_to(options_.cap - block.size);
  const auto idle = idle_.insert(idle_.end(), block);
  idle->entry = idle_by_size_.emplace(block.size, idle);
  statistics_.bytes_held += block.size;
  ++statistics_.returns;
}

BufferPool::BySize::iterator BufferPool::find_idle(Bytes size, std::size_t alignment) {
  const auto last =
      options_.reuse == Reuse::Aggressive ? idle_by_size_.end() : idle_by_size_.upper_bound(size);
  const auto found = std::find_if(idle_by_size_.lower_bound(size), last, [&](const auto& entry) {
    return entry.second->alignment >= alignment;
  });
  return found == last ? idle_by_size_.end() : found;
}

void BufferPool::count_request(Bytes size) {
  if (options_.min_requests == 1) return;
  // A host with ever new sizes must not grow the tally without end.
  constexpr std::size_t most_sizes = 4096;
  if (requests_.size() == most_sizes && !requests_.contains(size)) requests_.clear();
  ++requests_[size];
}

bool BufferPool::is_pooled(Bytes size) const {
  if (options_.reuse == Reuse::None || size > options_.cap) return false;
  const auto tally = requests_.find(size);
  return (tally == requests_.end() ? 1 : tally->second) >= options_.min_requests;
}

void BufferPool::release(const Block& block) const {
  options_.upstream->deallocate(block.address, block.size, block.alignment);
}

void BufferPool::shrink_to(Bytes bytes) {
  while (!idle_.empty() && statistics_.bytes_held > bytes) {
    const Block& block = idle_.front();
    release(block);
    statistics_.bytes_held -= block.size;
    idle_by_size_.erase(block.entry);
    idle_.pop_front();
  }
}

}  // namespace snug
