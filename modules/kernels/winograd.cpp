// A 3 x 3 convolution as 16 matrix products, one for each point of a transformed tile. A thread
// takes a few tiles at a time, so that they never leave its cache. F(2 x 2, 3 x 3) only adds and
// halves, so it rounds about as the direct sum does; larger tiles would not.
module;
#include <algorithm>
#include <memory>
#include <utility>

#include "simd/table.hpp"

module snug.kernels;

import :factors;
import :routines;

namespace snug::kernels {
namespace {

using Product = Convolution::Product;

constexpr Index points = 16;
constexpr Index taps = 9;

/// [16, rows, columns]. A spare cache line keeps the points out of each other's sets.
struct PointShape {
  Index rows;
  Index columns;
  Index row_stride = align_up(columns, simd::widest_vector);
  Index point_stride = rows * row_stride + simd::widest_vector;

  Index floats() const { return points * point_stride; }
  Bytes bytes() const { return Scratch::bytes_for(floats()); }
  simd::Points at(float* data) const { return {data, point_stride, row_stride}; }
  Matrix<float> point(float* data, Index index, Index count) const {
    return {data + index * point_stride, count, columns, row_stride};
  }
};

class Winograd final : public Convolution {
 public:
  Winograd(const Cpu& cpu, const ConvolutionShape& shape, Product product)
      : cpu_(cpu), product_(product) {
    const Window& window = shape.window;
    from_ = {window.height,       window.width,         window.channels, 0, 0,
             window.down.padding, window.across.padding};
    to_ = {window.out_height(), window.out_width(), shape.out_channels};
    if (product == Product::InputGradient) {  // a convolution of dy with the flipped filters
      std::swap(from_, to_);
      from_.top = 2 - std::exchange(to_.top, 0);
      from_.left = 2 - std::exchange(to_.left, 0);
    }
    from_.down = to_.down = divide_up(to_.height, 2);
    from_.across = to_.across = divide_up(to_.width, 2);
    // The tiles are the depth of the weights' gradient, which a short one would slow.
    const Index block = (product == Product::WeightGradient ? 8 : 4) * simd::strip_rows;
    inputs_ = {block, from_.channels};
    outputs_ = {block, to_.channels};
    filters_ = {from_.channels, to_.channels};
  }

  Needs needs() const override {
    const Index copies = product_ == Product::WeightGradient ? cpu_.threads : 1;
    return {.flops = checked_multiply(to_.down * to_.across, tile_flops()),
            .scratch = copies * filters_.bytes() + cpu_.threads * block_bytes()};
  }

  void apply(Index samples, const float* from, const float* weight, const float* bias, float* to,
             const Epilogue& epilogue, Scratch scratch) const override {
    float* filters = scratch.floats(filters_.floats());
    for_filters(weight, filters, [&](simd::Filters<const float> some, simd::Points place) {
      simd_.filters_to_points(some, product_ == Product::InputGradient, place);
    });
    // Threads share whole rows of tiles, so that what each has written is one run of the output.
    split(cpu_, samples * to_.down, to_.across * tile_flops() / 16, [&](Part part) {
      Index finished = output_before(part.begin);
      for_blocks(part, from, scratch, [&](simd::TileRun run, float* inputs, float* outputs) {
        for (Index point = 0; point < points; ++point)
          multiply(simd_, inputs_.point(inputs, point, run.count).view(),
                   panels(filters_.point(filters, point, 0)),
                   outputs_.point(outputs, point, run.count));
        simd_.points_to_outputs(run, outputs_.at(outputs), bias, to);
        const Index written = output_before((run.first + run.count) / run.across);
        epilogue.apply(finished, written - finished);
        finished = written;
      });
    });
  }

  void learn(Index samples, const float* x, const float* dy, Sum dweight,
             Scratch scratch) const override {
    const Index size = filters_.floats();
    float* sums = scratch.floats(cpu_.threads * size);
    const int parts =
        split(cpu_, samples * to_.down, to_.across * tile_flops() / 16, [&](Part part) {
          float* own = sums + part.index * size;
          std::fill_n(own, size, 0.0F);
          for_blocks(part, x, scratch, [&](simd::TileRun run, float* inputs, float* outputs) {
            simd_.gradients_to_points(run, dy, outputs_.at(outputs));
            for (Index point = 0; point < points; ++point)
              multiply(simd_, inputs_.point(inputs, point, run.count).view().transposed(),
                       panels(outputs_.point(outputs, point, 0)),
                       filters_.point(own, point, filters_.rows), true);
          });
        });
    gather_sums(cpu_, sums + size, parts - 1, size, {sums, true}, size);
    for_filters(dweight.data, sums, [&](simd::Filters<float> some, simd::Points place) {
      simd_.points_to_filters(place, some, dweight.add);
    });
  }

 private:
  Bytes block_bytes() const { return inputs_.bytes() + outputs_.bytes(); }

  /// The products, and the time of the transforms.
  Index tile_flops() const {
    return 2 * points * from_.channels * to_.channels + 100 * (from_.channels + to_.channels);
  }

  simd::Panels panels(Matrix<float> matrix) const {
    return {matrix.data, simd_.panel_columns, matrix.row_stride};
  }

  /// The floats of the output that lie above a row of tiles.
  Index output_before(Index row) const {
    return (row / to_.down * to_.height + row % to_.down * 2) * to_.width * to_.channels;
  }

  /// Calls `body(filters, points)` for a share of the rows of both, on each thread.
  template <class T, class Body>
  void for_filters(T* weight, float* transformed, Body body) const {
    const bool backwards = product_ == Product::InputGradient;
    const Index row_stride = backwards ? taps * filters_.columns : taps;
    const Index column_stride = backwards ? taps : taps * filters_.rows;
    split(cpu_, filters_.rows, 2 * points * filters_.columns, [&](Part part) {
      body({weight + part.begin * row_stride, part.size(), filters_.columns, row_stride,
            column_stride},
           filters_.at(transformed + part.begin * filters_.row_stride));
    });
  }

  /// Calls `body(tiles of the output, their transformed windows, space)` for some rows of tiles.
  template <class Body>
  void for_blocks(Part rows, const float* from, Scratch scratch, Body body) const {
    Scratch own = scratch.part(rows.index, block_bytes());
    float* inputs = own.floats(inputs_.floats());
    float* outputs = own.floats(outputs_.floats());
    simd::TileRun windows = from_;
    simd::TileRun run = to_;
    const Index end = rows.end * to_.across;
    for (Index first = rows.begin * to_.across; first < end; first += inputs_.rows) {
      windows.first = run.first = first;
      windows.count = run.count = std::min(inputs_.rows, end - first);
      simd_.windows_to_points(windows, from, inputs_.at(inputs));
      body(run, inputs, outputs);
    }
  }

  Cpu cpu_;
  const simd::Table& simd_ = routines(cpu_);
  Product product_;
  simd::TileRun from_{};
  simd::TileRun to_{};
  PointShape inputs_{};
  PointShape outputs_{};
  PointShape filters_{};
};

}  // namespace

bool suits_winograd(const ConvolutionShape& shape) {
  const auto fits = [](Slide slide) {
    return slide.kernel == 3 && slide.stride == 1 && slide.padding <= 2;
  };
  const auto [fewest, most] = std::minmax(shape.window.channels, shape.out_channels);
  // With fewer channels the transforms outweigh the products, and with more the filters outgrow
  // the cache.
  return shape.groups == 1 && fits(shape.window.down) && fits(shape.window.across) &&
         fewest >= 16 && most <= 256;
}

std::shared_ptr<const Convolution> winograd_convolution(const Cpu& cpu,
                                                        const ConvolutionShape& shape,
                                                        Product product) {
  return std::make_shared<Winograd>(cpu, shape, product);
}

}  // namespace snug::kernels
