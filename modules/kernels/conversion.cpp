module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {
namespace {

simd::Bf16* as_bf16(std::byte* data) { return reinterpret_cast<simd::Bf16*>(data); }

}  // namespace

const float* FloatRuns::read(Index first, Index count) const {
  if (buffer_) routines(cpu_).widen(as_bf16(data_) + first, buffer_, count);
  return space(first);
}

void FloatRuns::write(Index first, Index count) const {
  if (buffer_) routines(cpu_).narrow(buffer_, as_bf16(data_) + first, count);
}

void convert(const Cpu& cpu, const Matrix& from, const Matrix& to) {
  const simd::Table& simd = routines(cpu);
  for (Index row = 0; row < from.rows; ++row) {
    const Matrix source = from.row_range(row, 1);
    const Matrix target = to.row_range(row, 1);
    if (from.dtype == to.dtype)
      std::copy_n(source.data, from.columns * size_of(from.dtype), target.data);
    else if (from.dtype == DType::F32)
      simd.narrow(source.row(0), as_bf16(target.data), from.columns);
    else
      simd.widen(as_bf16(source.data), target.row(0), from.columns);
  }
}

void apply(const Cpu& cpu, const Epilogue& epilogue, float* values, Index first, Index count) {
  alignas(tensor_alignment) std::array<float, run_floats> buffer;
  for (Index done = 0; done < count && !epilogue.steps.empty(); done += run_floats) {
    const Index size = std::min(run_floats, count - done);
    float* run = values + done;
    for (const auto [function, operand, is_left] : epilogue.steps) {
      const float* other =
          operand ? FloatRuns(cpu, *operand, buffer.data()).read(first + done, size) : run;
      function(is_left ? other : run, is_left ? run : other, run, size);
    }
  }
}

}  // namespace snug::kernels
