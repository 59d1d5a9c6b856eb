module;
#include <cstddef>

export module snug.kernels:matrix;

import snug.core;

export namespace snug::kernels {

/// A view of a matrix of F32 or BF16, in which one of the two strides is 1. The right factor of a
/// product may also be quantised.
struct Matrix {
  std::byte* data;
  DType dtype;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride = 1;
  Index skipped = 0;  ///< the elements of the block at `data` that come before the first

  // In a module these are not inline unless they say so, and attention calls them for each row.
  // NOLINTBEGIN(readability-redundant-inline-specifier)
  static inline Matrix of(const float* floats, Index rows, Index columns, Index row_stride) {
    return {reinterpret_cast<std::byte*>(const_cast<float*>(floats)), DType::F32, rows, columns,
            row_stride};
  }
  /// Its rows are the tensor's vectors along the last axis.
  static Matrix of(const TensorView& tensor) {
    const Index width = tensor.shape[-1];
    return {tensor.data, tensor.dtype, tensor.elements() / width, width, width};
  }

  /// For F32 alone.
  inline float* row(Index index) const {
    return reinterpret_cast<float*>(data) + index * row_stride;
  }

  inline Matrix transposed() const {
    return {data, dtype, columns, rows, column_stride, row_stride, skipped};
  }
  inline Matrix row_range(Index first, Index count) const {
    return part(first * row_stride, count, columns);
  }
  inline Matrix column_range(Index first, Index count) const {
    return part(first * column_stride, rows, count);
  }
  /// It starts so many `elements` later.
  inline Matrix part(Index elements, Index height, Index width) const {
    const Index start = skipped + elements;
    const Index blocks = is_quantized(dtype) ? start / quantized_block_length : start;
    const Index rest = is_quantized(dtype) ? start % quantized_block_length : 0;
    return {data + blocks * size_of(dtype), dtype, height, width, row_stride, column_stride, rest};
  }
  // NOLINTEND(readability-redundant-inline-specifier)
};

}  // namespace snug::kernels
