// The routines work on floats, so a tensor of BF16 passes through a buffer, a run at a time.
module;
#include <algorithm>
#include <cstddef>

export module snug.kernels:conversion;

import snug.core;
import :matrix;
import :memory;
import :threads;

export namespace snug::kernels {

/// Of a run whose operands all stay in the first cache.
inline constexpr Index run_floats = 1024;

/// The runs of an array of F32 or BF16, as floats. Those of F32 are used where they lie.
class FloatRuns {
 public:
  /// `buffer` must hold the longest run, unless the array is F32.
  FloatRuns(const Cpu& cpu, std::byte* data, DType dtype, float* buffer)
      : cpu_(cpu), data_(data), buffer_(dtype == DType::F32 ? nullptr : buffer) {}
  FloatRuns(const Cpu& cpu, const TensorView& tensor, float* buffer)
      : FloatRuns(cpu, tensor.data, tensor.dtype, buffer) {}
  /// This takes `scratch_bytes` from `scratch`.
  FloatRuns(const Cpu& cpu, const TensorView& tensor, Index longest, Scratch& scratch)
      : FloatRuns(cpu, tensor, scratch.floats(tensor.dtype == DType::F32 ? 0 : longest)) {}

  static Bytes scratch_bytes(const TensorView& tensor, Index longest) {
    return tensor.dtype == DType::F32 ? 0 : Scratch::bytes_for(longest);
  }

  /// Where a run is to be computed, before it is written.
  float* space(Index first) const {
    return buffer_ ? buffer_ : reinterpret_cast<float*>(data_) + first;
  }
  const float* read(Index first, Index count) const;
  void write(Index first, Index count) const;

 private:
  const Cpu& cpu_;
  std::byte* data_;
  float* buffer_;
};

/// Copies between matrices of one size whose rows are contiguous, on the calling thread.
void convert(const Cpu& cpu, const Matrix& from, const Matrix& to);

/// To the `values` of an output's elements from number `first` on, before they are rounded.
void apply(const Cpu& cpu, const Epilogue& epilogue, float* values, Index first, Index count);

/// Has `write(Part)` write a part's rows of `output`, a few at a time, each followed by the
/// epilogue.
template <class Write>
void in_runs(const Cpu& cpu, Part part, float* output, Index width, const Epilogue& epilogue,
             const Write& write) {
  const Index rows = epilogue.steps.empty() ? part.size() : divide_up(2 * run_floats, width);
  for (Index first = part.begin; first < part.end; first += rows) {
    const Part run{part.index, first, std::min(first + rows, part.end)};
    write(run);
    apply(cpu, epilogue, output + first * width, first * width, run.size() * width);
  }
}

}  // namespace snug::kernels
