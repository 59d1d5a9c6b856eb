// Hooks for the tensors that autograd saves, which libtorch itself offers only to Python.
#pragma once

#include <ATen/core/Tensor.h>

#include <functional>

namespace snug_torch {

using Unpack = std::function<at::Tensor()>;
using Pack = std::function<Unpack(const at::Tensor&)>;

/// While it lives, autograd on this thread keeps `pack(tensor)` in the place of a tensor.
class Saving {
 public:
  explicit Saving(Pack pack);
  Saving(const Saving&) = delete;
  ~Saving();

 private:
  Pack pack_;
  const Pack* outer_;
};

/// Where its memory is; views share it. Null for a tensor that is no plain array.
const void* storage_of(const at::Tensor& tensor);
/// 0 for a tensor that counts none.
std::int64_t version_of(const at::Tensor& tensor);
/// With the same strides, on which the order of a kernel's sums may depend.
at::Tensor duplicate(const at::Tensor& tensor);

}  // namespace snug_torch
