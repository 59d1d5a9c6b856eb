module;
#include <cstddef>

export module snug.kernels:matmul;

import snug.core;
import :memory;

export namespace snug::kernels {

/// A view of a matrix in which one of the two strides is 1.
template <class T>
struct Matrix {
  T* data;
  Index rows;
  Index columns;
  Index row_stride;
  Index column_stride = 1;

  T* row(Index index) const { return data + index * row_stride; }
  Matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
  Matrix row_range(Index first, Index count) const {
    return {row(first), count, columns, row_stride, column_stride};
  }
  Matrix column_range(Index first, Index count) const {
    return transposed().row_range(first, count).transposed();
  }
  Matrix<const T> view() const { return {data, rows, columns, row_stride, column_stride}; }
};

/// The right factor of a product. It is decoded as it is packed, so any dtype of floats will do.
struct RightFactor {
  RightFactor(Matrix<const float> matrix)
      : data(reinterpret_cast<const std::byte*>(matrix.data)),
        row_stride(matrix.row_stride),
        column_stride(matrix.column_stride) {}
  RightFactor(const TensorView& matrix, bool transposed)
      : data(matrix.data),
        dtype(matrix.dtype),
        row_stride(transposed ? 1 : matrix.shape[-1]),
        column_stride(transposed ? matrix.shape[-1] : 1) {}

  const std::byte* data;
  DType dtype = DType::F32;
  Index row_stride;
  Index column_stride;
};

/// What joins a product: at most one of the first two.
struct Finish {
  bool add = false;             ///< what c held
  const float* bias = nullptr;  ///< in each row
  Epilogue epilogue;            ///< for a c that is dense
};

/// c = a b. The rows of c are contiguous. Its bits depend on neither the threads nor the other
/// rows.
void matmul(const Cpu& cpu, Matrix<const float> a, const RightFactor& b, Matrix<float> c,
            const Finish& finish, Scratch scratch);

/// For [m, k] x [k, n]. A left factor that is `transposed` needs more.
Bytes matmul_scratch(const Cpu& cpu, Index m, Index n, Index k, bool transposed = false);
Bytes matmul_thread_scratch(const Cpu& cpu, Index n, Index k, DType right = DType::F32);

}  // namespace snug::kernels
