// Makes the size of the process follow the bytes of its tensors.
//
// malloc reuses few of the aligned blocks that PyTorch frees, so its heap grows far beyond them.
// Told to map each block instead, it has every page of every tensor faulted in anew.
#pragma once

#include <cstdint>

namespace snug_torch {

/// While one exists, PyTorch's large CPU tensors come from a `PagePool`, which all of them share.
/// Where PyTorch does not allocate with `posix_memalign`, it does nothing.
class TensorPool {
 public:
  /// The pool may keep that many more bytes of freed tensors for reuse.
  explicit TensorPool(std::int64_t spare_bytes);
  ~TensorPool();
  TensorPool(const TensorPool&) = delete;
  TensorPool& operator=(const TensorPool&) = delete;

 private:
  std::int64_t spare_bytes_;
};

/// Gives the free parts of malloc's heap back to the system.
void trim_heap();

}  // namespace snug_torch
