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
  Matrix point(const float* data, Index index, Index count) const {
    return Matrix::of(data + index * point_stride, count, columns, row_stride);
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
    const Index block = (product == Product::WeightGradient ? 8 : 4) * simd::float_strip_rows;
    inputs_ = {block, from_.channels};
    outputs_ = {block, to_.channels};
    filters_ = {from_.channels, to_.channels};
  }

  Needs needs() const override {
    return {.flops = checked_multiply(to_.down * to_.across, tile_flops()),
            .scratch = cpu_.threads * Scratch::bytes_for(gradient_floats()),
            .thread_scratch = inputs_.bytes() + outputs_.bytes() + filters_.bytes()};
  }

  void apply(Index samples, const float* from, const float* weight, const float* bias, float* to,
             const Epilogue& epilogue, Scratch scratch) const override {
    for_rows(samples, scratch, [&](Part rows, Space space) {
      simd_.filters_to_points(as_filters(weight), product_ == Product::InputGradient,
                              filters_.at(space.filters));
      Index finished = output_before(rows.begin);
      for_blocks(rows, from, space, [&](simd::TileRun run) {
        for (Index point = 0; point < points; ++point)
          products_.multiply(inputs_.point(space.inputs, point, run.count),
                             panels(filters_.point(space.filters, point, filters_.rows)),
                             outputs_.point(space.outputs, point, run.count));
        simd_.points_to_outputs(run, outputs_.at(space.outputs), bias, to);
        const Index written = output_before((run.first + run.count) / run.across);
        kernels::apply(cpu_, epilogue, to + finished, finished, written - finished);
        finished = written;
      });
    });
  }

  void learn(Index samples, const float* x, const float* dy, Sum dweight,
             Scratch scratch) const override {
    const Index stride = Scratch::bytes_for(gradient_floats()) / size_of(DType::F32);
    float* gradients = scratch.floats(cpu_.threads * stride);
    const int parts = for_rows(samples, scratch, [&](Part rows, Space space) {
      std::fill_n(space.filters, filters_.floats(), 0.0F);
      for_blocks(rows, x, space, [&](simd::TileRun run) {
        simd_.gradients_to_points(run, dy, outputs_.at(space.outputs));
        for (Index point = 0; point < points; ++point)
          products_.multiply(inputs_.point(space.inputs, point, run.count).transposed(),
                             panels(outputs_.point(space.outputs, point, run.count)),
                             filters_.point(space.filters, point, filters_.rows), true);
      });
      simd_.points_to_filters(filters_.at(space.filters),
                              as_filters(gradients + rows.index * stride));
    });
    gather_sums(cpu_, gradients, parts, stride, dweight, gradient_floats());
  }

 private:
  /// A thread's own. Even the filters are, since another core's cache may be far away.
  struct Space {
    float* inputs;
    float* outputs;
    float* filters;
  };

  Index gradient_floats() const {
    return product_ == Product::WeightGradient ? taps * filters_.rows * filters_.columns : 0;
  }
  Space space_on(Scratch own) const {
    return {own.floats(inputs_.floats()), own.floats(outputs_.floats()),
            own.floats(filters_.floats())};
  }

  /// The products, and the time of the transforms.
  Index tile_flops() const {
    return 2 * points * from_.channels * to_.channels + 100 * (from_.channels + to_.channels);
  }

  simd::Panels panels(const Matrix& matrix) const {
    return {matrix.row(0), products_.panel_columns, matrix.row_stride};
  }

  /// The floats of the output that lie above a row of tiles.
  Index output_before(Index row) const {
    return (row / to_.down * to_.height + row % to_.down * 2) * to_.width * to_.channels;
  }

  /// With a row for each channel that is summed over.
  template <class T>
  simd::Filters<T> as_filters(T* weight) const {
    if (product_ == Product::InputGradient)
      return {weight, filters_.rows, filters_.columns, taps * filters_.columns, taps};
    return {weight, filters_.rows, filters_.columns, taps, taps * filters_.rows};
  }

  /// Threads share whole rows of tiles, so that what each has written is one run of the output.
  template <class Body>
  int for_rows(Index samples, Scratch scratch, Body body) const {
    return split(cpu_, samples * to_.down, to_.across * tile_flops() / 16,
                 [&](Part rows) { body(rows, space_on(scratch.of_thread(rows.index))); });
  }

  /// Transforms the windows of a few tiles at a time, and calls `body(those tiles of the output)`.
  template <class Body>
  void for_blocks(Part rows, const float* from, Space space, Body body) const {
    simd::TileRun windows = from_;
    simd::TileRun run = to_;
    const Index end = rows.end * to_.across;
    for (Index first = rows.begin * to_.across; first < end; first += inputs_.rows) {
      windows.first = run.first = first;
      windows.count = run.count = std::min(inputs_.rows, end - first);
      simd_.windows_to_points(windows, from, inputs_.at(space.inputs));
      body(run);
    }
  }

  Cpu cpu_;
  const simd::Table& simd_ = routines(cpu_);
  Products products_{simd_.exact};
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
