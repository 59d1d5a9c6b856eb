module;
#include <cstddef>

export module snug.kernels:matmul;

import snug.core;
import :matrix;
import :memory;

export namespace snug::kernels {

/// Where a right factor stays packed from one product to the next.
struct PackedFactor {
  std::byte* space = nullptr;  ///< of MatmulNeeds::packed bytes, or null to pack in passing
  bool is_filled = false;
};

struct MatmulOptions {
  bool add = false;             ///< to what c held, which must be F32
  const float* bias = nullptr;  ///< or else, to this in each row
  Index bias_stride = 0;        ///< from one row's bias to the next
  Epilogue epilogue;            ///< for a c that is some columns of a dense matrix
  Index first_column = 0;       ///< the first of those
  PackedFactor packed;
};

/// c = a b, in the Cpu's arithmetic. The rows of c are contiguous. Its bits depend on neither the
/// threads nor the other rows and columns. A sum that is added in several calls has the same bits
/// as in one, if each cut is at a multiple of 32.
void matmul(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c,
            const MatmulOptions& options, Scratch scratch);

struct MatmulNeeds {
  Bytes scratch;
  Bytes thread_scratch;
  Bytes packed;  ///< 0 where keeping b packed would gain nothing
};

/// It reads no data, and also holds for fewer rows or less depth.
MatmulNeeds matmul_needs(const Cpu& cpu, const Matrix& a, const Matrix& b, DType c);

}  // namespace snug::kernels

namespace snug::kernels {

/// `matmul` for Arithmetic::Float32Unpacked, whose a and c are F32. It needs no scratch.
void unpacked_matmul(const Cpu& cpu, const Matrix& a, const Matrix& b, const Matrix& c,
                     const MatmulOptions& options);

}  // namespace snug::kernels
