// Tells whether a tensor is the one that it was, bit for bit, without keeping a copy.
#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <span>
#include <vector>

namespace snug_torch {

struct Fingerprint {
  std::vector<std::int64_t> layout;
  std::uint64_t bits = 0;  ///< a hash; 0 for a tensor that is no plain array

  bool operator==(const Fingerprint&) const = default;
};

std::vector<Fingerprint> fingerprints(std::span<const at::Tensor> tensors);
Fingerprint fingerprint(const at::Tensor& tensor);

/// A bound on the bytes that taking its fingerprint allocates. On the host, that is none.
std::int64_t fingerprint_scratch(const at::Tensor& tensor);

}  // namespace snug_torch
