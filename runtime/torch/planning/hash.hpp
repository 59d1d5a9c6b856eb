// Hashes the bits of tensors at about the speed of reading them.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace snug_torch {

/// A tensor in the host's memory. Strides count items, and none is negative.
struct Array {
  const void* data;
  std::vector<std::int64_t> shape;
  std::vector<std::int64_t> strides;
  std::int64_t item_bytes;
};

/// `torch_parallel_for` of PyTorch's stable C interface, so that its threads do the work.
using ParallelFor = std::int32_t (*)(std::int64_t begin, std::int64_t end, std::int64_t grain,
                                     void (*body)(std::int64_t, std::int64_t, void*),
                                     void* context);

/// Of each array's items, in the order of memory. Other items, or the same in another order, have
/// the same hash with a chance of about 2^-32 at most. Views of the same items are read once.
std::vector<std::uint64_t> hash_arrays(std::span<const Array> arrays, ParallelFor parallel_for);

}  // namespace snug_torch
