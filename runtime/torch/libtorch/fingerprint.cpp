#include "fingerprint.hpp"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/randint.h>
#include <ATen/record_function.h>
#include <torch/csrc/stable/c/shim.h>

#include <algorithm>
#include <functional>
#include <numeric>

#include "hash.hpp"
#include "saving.hpp"

namespace snug_torch {
namespace {

constexpr std::int64_t row_words = 4096;
constexpr std::int64_t rows_at_once = 512;

bool is_array(const at::Tensor& tensor) {
  return storage_of(tensor) != nullptr && !tensor.is_nested() && tensor.numel() > 0 &&
         tensor.storage().data() != nullptr;
}

std::vector<std::int64_t> layout_of(const at::Tensor& tensor) {
  std::vector<std::int64_t> layout{static_cast<std::int64_t>(tensor.scalar_type()),
                                   tensor.is_conj() ? 1 : 0, tensor.is_neg() ? 1 : 0};
  for (std::int64_t axis = 0; is_array(tensor) && axis < tensor.dim(); ++axis)
    layout.insert(layout.end(),
                  {tensor.size(axis), tensor.size(axis) > 1 ? tensor.stride(axis) : 0});
  return layout;
}

/// Shrinks a tensor on its device, so that little has to go to the host. Its words are summed with
/// random weights, in integers, where no order of a sum changes a bit.
at::Tensor row_sums(const at::Tensor& tensor) {
  std::vector<std::int64_t> axes(tensor.sizes().size());
  std::iota(axes.begin(), axes.end(), 0);
  std::ranges::stable_sort(axes, std::greater(), [&](auto axis) { return tensor.stride(axis); });
  const at::Tensor items = tensor.detach().permute(axes).resolve_conj().resolve_neg().contiguous();
  at::Tensor words = items.as_strided({items.numel()}, {1}).view(at::kByte);
  if (words.numel() % 4 == 0)
    words = (words.storage_offset() % 4 == 0 ? words : words.clone()).view(at::kInt);
  const at::Tensor weights =
      at::randint(std::int64_t{1} << 62, {row_words}, at::detail::createCPUGenerator(0), at::kLong)
          .to(tensor.device(), /*non_blocking=*/true);
  const std::int64_t whole = words.numel() - words.numel() % row_words;
  std::vector<at::Tensor> slabs =
      words.slice(0, 0, whole).view({-1, row_words}).split(rows_at_once);
  slabs.push_back(words.slice(0, whole).unsqueeze(0));
  for (at::Tensor& slab : slabs) slab = (slab * weights.slice(0, 0, slab.size(1))).sum(1);
  return at::cat(slabs);
}

}  // namespace

std::vector<Fingerprint> fingerprints(std::span<const at::Tensor> tensors) {
  // The journal of a checkpoint around this one is not to see these ops.
  const at::DisableRecordFunctionGuard unwatched;
  // All sums are started before the first is waited for.
  std::vector<at::Tensor> shrunk;
  for (const at::Tensor& tensor : tensors)
    if (is_array(tensor)) shrunk.push_back(tensor.is_cpu() ? tensor : row_sums(tensor));
  std::vector<Array> arrays;
  for (at::Tensor& tensor : shrunk) {
    if (!tensor.is_cpu()) tensor = tensor.cpu();
    arrays.push_back({tensor.const_data_ptr(), tensor.sizes().vec(), tensor.strides().vec(),
                      tensor.element_size()});
  }
  const std::vector<std::uint64_t> hashes = hash_arrays(arrays, torch_parallel_for);

  std::vector<Fingerprint> result;
  result.reserve(tensors.size());
  for (auto hash = hashes.begin(); const at::Tensor& tensor : tensors)
    result.push_back({layout_of(tensor), is_array(tensor) ? *hash++ : 0});
  return result;
}

Fingerprint fingerprint(const at::Tensor& tensor) { return fingerprints({&tensor, 1}).front(); }

std::int64_t fingerprint_scratch(const at::Tensor& tensor) {
  if (!is_array(tensor) || tensor.is_cpu()) return 0;
  const auto bytes = static_cast<std::int64_t>(tensor.nbytes());
  const std::int64_t words = std::min(bytes, rows_at_once * row_words) + 2 * row_words;
  return (tensor.is_non_overlapping_and_dense() ? 0 : bytes) + words * 8;
}

}  // namespace snug_torch
