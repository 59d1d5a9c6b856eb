#include "hash.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <compare>
#include <cstddef>
#include <cstring>
#include <map>
#include <snug/torch_plan.hpp>

import snug.core;

namespace snug_torch {
namespace {

constexpr std::int64_t chunk_bytes = 4096;
constexpr std::int64_t chunks_per_task = 64;

constexpr auto keys = [] {
  std::array<std::uint64_t, chunk_bytes / sizeof(std::uint64_t)> drawn{};
  for (std::size_t index = 0; index < drawn.size(); ++index)
    drawn[index] = snug::RandomKey(index).bits();
  return drawn;
}();

/// After NH, the hash of UMAC (Black et al., 1999), in a form that compilers vectorise. A plain sum
/// would miss a permutation, and an even number of flipped signs.
#ifdef __x86_64__
[[gnu::target_clones("avx2", "default")]]
#endif
std::uint64_t hash_chunk(const std::byte* chunk) {
  std::uint64_t sum = 0;
  for (std::size_t index = 0; index < keys.size(); ++index) {
    std::uint64_t word = 0;
    std::memcpy(&word, chunk + index * sizeof word, sizeof word);
    word += keys[index];
    sum += (word & 0xFFFFFFFF) * (word >> 32);
  }
  return sum;
}

/// The bytes of an array's items, as runs without gaps.
class Runs {
 public:
  explicit Runs(const Array& array)
      : data_(static_cast<const std::byte*>(array.data)), run_bytes_(array.item_bytes) {
    std::vector<Axis> axes;
    for (std::size_t axis = 0; axis < array.shape.size(); ++axis) {
      if (array.shape[axis] == 0) return;
      if (array.shape[axis] > 1 && array.strides[axis] > 0)
        axes.push_back({array.strides[axis] * array.item_bytes, array.shape[axis]});
    }
    std::ranges::sort(axes);
    bytes_ = run_bytes_;
    for (const Axis& axis : axes) {
      bytes_ *= axis.size;
      if (outer_.empty() && axis.stride == run_bytes_)
        run_bytes_ = bytes_;
      else
        outer_.push_back(axis);
    }
  }

  auto operator<=>(const Runs&) const = default;

  std::int64_t chunks() const { return snug::divide_up(bytes_, chunk_bytes); }

  /// The hashes of ranges add up to that of the whole, however it is cut.
  std::uint64_t hash(std::int64_t first_chunk, std::int64_t end_chunk) const {
    std::array<std::byte, chunk_bytes> buffer{};
    std::uint64_t sum = 0;
    for (std::int64_t chunk = first_chunk; chunk < end_chunk; ++chunk)
      sum += snug::RandomKey(hash_chunk(read(chunk * chunk_bytes, buffer)))
                 .fork(static_cast<std::uint64_t>(chunk))
                 .bits();
    return sum;
  }

 private:
  struct Axis {
    std::int64_t stride;  ///< in bytes
    std::int64_t size;

    auto operator<=>(const Axis&) const = default;
  };

  /// A chunk where it lies, or else gathered in `buffer` and padded with zeros.
  const std::byte* read(std::int64_t position, std::span<std::byte> buffer) const {
    std::int64_t run = position / run_bytes_;
    std::int64_t skipped = position % run_bytes_;
    if (skipped + chunk_bytes <= run_bytes_) return start_of(run) + skipped;
    const std::int64_t length = std::min(chunk_bytes, bytes_ - position);
    for (std::int64_t done = 0; done < length; ++run, skipped = 0) {
      const std::int64_t count = std::min(run_bytes_ - skipped, length - done);
      std::copy_n(start_of(run) + skipped, count, buffer.data() + done);
      done += count;
    }
    std::fill(buffer.begin() + length, buffer.end(), std::byte{});
    return buffer.data();
  }

  const std::byte* start_of(std::int64_t run) const {
    const std::byte* start = data_;
    for (const Axis& axis : outer_) {
      start += run % axis.size * axis.stride;
      run /= axis.size;
    }
    return start;
  }

  const std::byte* data_;
  std::int64_t run_bytes_;
  std::int64_t bytes_ = 0;
  std::vector<Axis> outer_;  ///< from the least stride up
};

std::uint64_t hash_in_parallel(const Runs& runs, ParallelFor parallel_for) {
  struct Job {
    const Runs* runs;
    std::atomic<std::uint64_t> sum;
  } job{&runs, 0};
  const auto add = [](std::int64_t first, std::int64_t end, void* context) {
    auto* shared = static_cast<Job*>(context);
    shared->sum += shared->runs->hash(first, end);
  };
  if (parallel_for(0, runs.chunks(), chunks_per_task, add, &job) != 0)
    throw Error("PyTorch's threads failed to hash a tensor");
  return job.sum;
}

}  // namespace

std::vector<std::uint64_t> hash_arrays(std::span<const Array> arrays, ParallelFor parallel_for) {
  std::map<Runs, std::uint64_t> known;
  std::vector<std::uint64_t> hashes;
  hashes.reserve(arrays.size());
  for (const Array& array : arrays) {
    const auto [entry, is_new] = known.try_emplace(Runs(array));
    if (is_new) entry->second = hash_in_parallel(entry->first, parallel_for);
    hashes.push_back(entry->second);
  }
  return hashes;
}

}  // namespace snug_torch
