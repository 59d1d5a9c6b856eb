// The vector routines, as a table of which there is one per instruction set. Each runs on one
// thread. An output may have the address of an input of the same extent.
#pragma once

#include <cstdint>

#include "multiplier.hpp"

namespace snug::simd {

using Pointwise = void (*)(const float* a, const float* b, float* y, Count n);

struct Activation {
  bool saves_output;   ///< for its gradient, and not its input
  Pointwise forward;   ///< of a
  Pointwise backward;  ///< of dy and what was saved
  Pointwise gated;     ///< of a, times b
  void (*gated_backward)(const float* a, const float* b, const float* dy, float* da, float* db,
                         Count n);
};

/// A run of the square tiles of channels-last images, counted row by row through all samples.
struct TileRun {
  Count height, width, channels;
  Count down, across;  ///< tiles in an image
  Count top, left;     ///< the padding, of an image that is read through windows
  Count first, count;
  Count pixel_stride;  ///< more than the channels, if those are only some of the image's
};

/// [points, rows, columns] in Winograd's domain. The rows are a whole number of vectors apart.
struct Points {
  float* data;
  Count point_stride, row_stride;
};

/// c = a b at each point in turn.
struct PointProducts {
  Count rows, columns, depth;
  Points a, b, c;
  bool transposed = false;  ///< a is
  bool add = false;         ///< to what c held
};

/// Filters of 3 x 3 floats, which form a matrix.
struct Filters {
  const float* data;
  Count rows, columns, row_stride, column_stride;
};

/// Winograd's F(side x side, 3 x 3). A tile, or a filter, is one row or element of each point.
struct WinogradRoutines {
  Count side, points;
  void (*windows_to_points)(const TileRun& tiles, const float* x, Points points);
  void (*gradients_to_points)(const TileRun& tiles, const float* dy, Points points);
  void (*multiply_points)(const PointProducts& products);
  void (*points_to_outputs)(const TileRun& tiles, Points points, const float* bias, float* y);
  void (*filters_to_points)(Filters filters, bool flipped, Points points);
  /// Writes `taps`, or adds to them. Those are nine points.
  void (*points_to_taps)(Points points, Count rows, Count columns, Points taps, bool add);
};

/// A dense row-major matrix.
struct Rows {
  const float* data;
  Count count;
  Count width;
};

/// The part of a channels-last image under one pooling window, as offsets from its first pixel.
struct Patch {
  Count height;
  Count width;
  Count channels;
  Count row_stride;
};

/// Turns the pairs (i, i + pairs) of each head by the angles position x frequencies[i], and
/// multiplies them by the gain.
struct Rotation {
  const float* frequencies;
  Count pairs, heads, head_width;
  float gain;
};

struct Norm {
  const float* weight;
  float offset;  ///< is added to each weight
  float epsilon;
};

struct Mask {
  std::uint64_t key;
  std::uint32_t first_index;
  float drop_probability;
};

/// One query's scores, yet to be scaled. All past the first `visible` get a weight of 0.
struct ScoreRow {
  float* x;
  float scale;
  Count visible;
  Count n;  ///< a whole number of vectors
};

/// A weighted sum of arrays that grows a term at a time.
template <class T>
struct Summation {
  void (*start)(const T* x, T weight, T* sum, Count n);
  void (*add)(const T* x, T weight, T* sum, Count n);
  /// `error` holds what rounding has left out of `sum`.
  void (*add_compensated)(const T* x, T weight, T* sum, T* error, Count n);
  void (*divide)(T* sum, T divisor, Count n);
  T (*sum_squares)(const T* x, Count n);
};

/// Whole blocks of a quantised dtype. Those that lie so many blocks `ahead` are fetched meanwhile.
struct BlockRun {
  const void* data;
  Count count, ahead;
};

struct Dequantizer {
  void (*decode)(BlockRun run, float* y);
  /// Adds to c the dot products of a with `dot_columns` runs that are `stride` blocks apart. They
  /// have the bits that `unpacked_product` gives with the decoded values.
  void (*dot)(BlockRun run, Count stride, const float* a, float* c);
};

struct Table {
  Activation relu, gelu, gelu_tanh, silu, tanh, sigmoid;

  Pointwise add, multiply;
  void (*dropout)(const float* x, float* y, Count n, Mask mask);
  float (*dot)(const float* a, const float* b, Count n);

  void (*widen)(const Bf16* x, float* y, Count n);
  void (*narrow)(const float* x, Bf16* y, Count n);
  Dequantizer q8, q4;

  Count lanes;
  /// Both multiply floats. The second rounds its factors to bf16 as it packs them.
  Multiplier exact, rounding;
  /// Reads b once, whichever way it lies. If its columns are contiguous, each sum is a dot product,
  /// and has another order than a Multiplier's.
  void (*unpacked_product)(const UnpackedProduct& product);
  /// A tile's arithmetic without its loads. Returns the number of operations.
  Count (*multiply_add)(Count rounds);

  WinogradRoutines winograd_2x2, winograd_4x4;

  /// Each of these adds one number per column to `sums`: of x, of (x - center)^2, and of
  /// dy (x - center).
  void (*column_sums)(Rows x, float* sums);
  void (*column_squares)(Rows x, const float* center, float* sums);
  void (*column_dots)(Rows x, const float* center, const float* dy, float* sums);
  /// y = (x - center) scale + shift, with one coefficient per column.
  void (*column_affine)(Rows x, const float* center, const float* scale, const float* shift,
                        float* y);
  /// dx = (x - center) scale + shift + dy gain, likewise.
  void (*column_affine_gradient)(Rows x, const float* center, const float* scale,
                                 const float* shift, const float* gain, const float* dy, float* dx);

  /// Without `bias` or `dbias` these are RMS norm, which subtracts no mean either.
  void (*layer_norm)(Rows x, Norm norm, const float* bias, float* y);
  /// Adds to `dweight` and `dbias`.
  void (*layer_norm_gradient)(Rows x, Norm norm, const float* dy, float* dx, float* dweight,
                              float* dbias);

  void (*rotate)(Rotation rotation, float position, float* x);

  float (*maximum)(const float* x, Count n);
  float (*sum_exp)(const float* x, float shift, Count n);  ///< of x - shift
  /// y = exp(x - shift), whose sum it returns.
  float (*exponentiate)(const float* x, float shift, float* y, Count n);
  /// Returns the logarithm of the denominator.
  float (*softmax)(const float* x, float* p, Count n);
  /// These work in place. The second turns the scores into weights again, and the weights'
  /// gradient, whose mean is `expected`, into theirs.
  float (*masked_softmax)(ScoreRow row);
  void (*masked_softmax_gradient)(ScoreRow row, float log_sum, float expected, float* dx);

  float (*squared_error)(const float* x, const float* target, Count n);
  void (*squared_error_gradient)(const float* x, const float* target, float* dx, Count n);
  float (*logistic_loss)(const float* x, const float* target, Count n);
  void (*logistic_loss_gradient)(const float* x, const float* target, float* dx, Count n);

  /// `y` and `dy` are one pixel; the gradients add to the patch at `dx`.
  void (*patch_max)(Patch patch, const float* x, float* y);
  void (*patch_max_gradient)(Patch patch, const float* x, const float* dy, float* dx);
  void (*patch_mean)(Patch patch, float scale, const float* x, float* y);
  void (*patch_mean_gradient)(Patch patch, float scale, const float* dy, float* dx);

  Summation<float> float_summation;
  Summation<double> double_summation;
};

extern const Table baseline;
extern const Table avx2;
extern const Table avx512;

}  // namespace snug::simd
