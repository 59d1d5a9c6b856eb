// A 3 x 3 convolution as a matrix product for each point of a transformed tile. A thread takes a
// few tiles at a time, so that they never leave its cache.
module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "simd/table.hpp"

module snug.kernels;

import :factors;

namespace snug::kernels {
namespace {

using Product = Convolution::Product;

constexpr Index taps = 9;
/// The most tiles in one product for the weights' gradient.
constexpr Index deepest = 56;
constexpr Index line = simd::widest_vector;

/// [points, rows, columns]. A spare cache line keeps the points out of each other's sets.
struct PointShape {
  Index points;
  Index rows;
  Index columns;
  Index row_stride = align_up(columns, simd::widest_vector);
  Index point_stride = rows * row_stride + simd::widest_vector;

  Index floats() const { return points * point_stride; }
  simd::Points at(float* data) const { return {data, point_stride, row_stride}; }
};

/// The size of the fewest even pieces of at most `most`.
Index even_pieces(Index total, Index most) { return divide_up(total, divide_up(total, most)); }

/// Those of the tile that takes fewer multiplications, unless its filters would outgrow the cache.
const simd::WinogradRoutines& routines_for(const Cpu& cpu, const ConvolutionShape& shape,
                                           Product product) {
  const Window& window = shape.window;
  // Transforming a sample's term back takes about as long as so many more tiles.
  const Index more = product == Product::WeightGradient ? 12 : 0;
  const auto work = [&](const simd::WinogradRoutines& of) {
    const Index tiles =
        divide_up(window.out_height(), of.side) * divide_up(window.out_width(), of.side);
    return (tiles + more) * of.points;
  };
  const simd::Table& simd = routines(cpu);
  const bool fits = std::max(window.channels, shape.out_channels) <= 128;
  return fits && work(simd.winograd_4x4) < work(simd.winograd_2x2) ? simd.winograd_4x4
                                                                   : simd.winograd_2x2;
}

class Winograd final : public Convolution {
 public:
  Winograd(const Cpu& cpu, const ConvolutionShape& shape, Product product)
      : cpu_(cpu), simd_(routines_for(cpu, shape, product)), product_(product) {
    const Window& window = shape.window;
    from_ = {window.height,       window.width,         window.channels, 0, 0,
             window.down.padding, window.across.padding};
    to_ = {window.out_height(), window.out_width(), shape.out_channels};
    if (product == Product::InputGradient) {  // a convolution of dy with the flipped filters
      std::swap(from_, to_);
      from_.top = 2 - std::exchange(to_.top, 0);
      from_.left = 2 - std::exchange(to_.left, 0);
    }
    from_.down = to_.down = divide_up(to_.height, simd_.side);
    from_.across = to_.across = divide_up(to_.width, simd_.side);
    from_.pixel_stride = from_.channels;
    to_.pixel_stride = to_.channels;
    filters_ = {simd_.points, from_.channels, to_.channels};
    // Larger tiles come fewer at a time, so that their points take about as much of the cache.
    Index block = 16 / simd_.side * simd::float_strip_rows;
    if (product == Product::WeightGradient) {
      // The tiles are the depth of this product, which a short one would slow.
      term_tiles_ = even_pieces(tiles(), 256);
      block = has_short_terms() ? deepest / tiles() * tiles() : even_pieces(term_tiles_, deepest);
      if (has_short_terms())
        filters_ = {simd_.points, std::min(from_.channels, 4 * simd::float_strip_rows),
                    std::min(to_.channels, simd::widest_panel)};
    }
    inputs_ = {simd_.points, block, from_.channels};
    outputs_ = {simd_.points, block, to_.channels};
    if (product != Product::WeightGradient)
      inputs_.point_stride = outputs_.point_stride =
          std::max(inputs_.point_stride, outputs_.point_stride);
  }

  Needs needs() const override {
    Needs needs{.flops = checked_multiply(tiles(), tile_flops()),
                .thread_scratch = Scratch::bytes_for(inputs_offset() + inputs_.floats()) +
                                  Scratch::bytes_for(filters_.floats())};
    if (product_ != Product::WeightGradient) return needs;
    const Terms terms = terms_of(1);
    needs.flops =
        checked_add(needs.flops, terms.count * transform_flops() * from_.channels * to_.channels);
    needs.scratch = Scratch::bytes_for(terms.width);
    if (!shares_channels()) needs.terms = terms;
    return needs;
  }

  void apply(Index samples, const float* from, const float* weight, const float* bias, float* to,
             const Epilogue& epilogue, Scratch scratch) const override {
    // Threads share whole rows of tiles, so that what each has written is one run of the output.
    split(cpu_, samples * to_.down, to_.across * tile_flops() / 16, [&](Part rows) {
      const Space space = space_on(scratch.of_thread(rows.index));
      simd_.filters_to_points(as_filters(weight), product_ == Product::InputGradient,
                              filters_.at(space.filters));
      Index finished = output_before(rows.begin);
      const Index begin = rows.begin * to_.across;
      for_blocks(begin, rows.end * to_.across, from, space, [&](simd::TileRun run) {
        simd_.multiply_points({run.count, to_.channels, from_.channels, inputs_.at(space.inputs),
                               filters_.at(space.filters), outputs_.at(space.outputs)});
        simd_.points_to_outputs(run, outputs_.at(space.outputs), bias, to);
        const Index written = output_before((run.first + run.count) / run.across);
        kernels::apply(cpu_, epilogue, to + finished, finished, written - finished);
        finished = written;
      });
    });
  }

  // The sum must leave Winograd's domain wherever a micro-batch may end. So each term is some tiles
  // of one sample, and is transformed by itself.
  void learn(Index samples, const float* x, const float* dy, Sum dweight,
             Scratch scratch) const override {
    const Terms terms = terms_of(samples);
    float* sums = scratch.floats(terms.width);
    if (shares_channels()) {
      split(cpu_, divide_up(to_.channels, line), float_grain, [&](Part lines) {
        const Part own{lines.index, lines.begin * line, std::min(lines.end * line, to_.channels)};
        float* own_sums = sums + own.begin * filter_size();
        load(dweight, own, own_sums);
        const Index at_once = has_short_terms() ? terms.count : 1;
        for (Index term = 0; term < terms.count; term += at_once)
          write_terms(term, at_once, own, x, dy, {own_sums, true}, scratch);
        store(own_sums, own, dweight.data);
      });
      return;
    }
    load(dweight, {0, 0, to_.channels}, sums);
    add_terms(cpu_, terms, std::array{Sum{sums, true}}, scratch,
              [&](Index term, float* to, int thread) {
                write_terms(term, 1, {thread, 0, to_.channels}, x, dy, {to, false}, scratch);
              });
    store(sums, {0, 0, to_.channels}, dweight.data);
  }

 private:
  /// A thread's own. Even the filters are, since another core's cache may be far away.
  struct Space {
    float* inputs;
    float* outputs;
    float* filters;
  };

  Index tiles() const { return to_.down * to_.across; }
  Index filter_size() const { return taps * from_.channels; }
  /// Where it can, each point of the outputs replaces the inputs' point before, to spare the cache.
  Index inputs_offset() const {
    return product_ == Product::WeightGradient ? outputs_.floats() : outputs_.point_stride;
  }
  Space space_on(Scratch own) const {
    float* outputs = own.floats(inputs_offset() + inputs_.floats());
    return {outputs + inputs_offset(), outputs, own.floats(filters_.floats())};
  }

  /// The time to transform one channel of a tile, or one filter.
  Index transform_flops() const { return 7 * simd_.points; }
  Index tile_flops() const {
    return 2 * simd_.points * from_.channels * to_.channels +
           transform_flops() * (from_.channels + to_.channels);
  }

  /// The floats of the output that lie above a row of tiles.
  Index output_before(Index row) const {
    return (row / to_.down * to_.height + row % to_.down * simd_.side) * to_.width * to_.channels;
  }

  /// With a row for each channel that is summed over.
  simd::Filters as_filters(const float* weight) const {
    if (product_ == Product::InputGradient)
      return {weight, filters_.rows, filters_.columns, taps * filters_.columns, taps};
    return {weight, filters_.rows, filters_.columns, taps, taps * filters_.rows};
  }

  /// Whether several terms are transformed together. Then a few filters take all of those in turn,
  /// and stay in the cache.
  bool has_short_terms() const { return tiles() <= deepest; }
  Index first_tile(Index term) const {
    const Index per_sample = divide_up(tiles(), term_tiles_);
    return term / per_sample * tiles() + term % per_sample * term_tiles_;
  }

  /// Each is [filter_size, output channels], which is the weight transposed, with padded rows.
  Terms terms_of(Index samples) const {
    return {.count = samples * divide_up(tiles(), term_tiles_),
            .width = filter_size() * align_up(to_.channels, line),
            .work = term_tiles_ * tile_flops() / 16};
  }

  /// Whether threads share the output channels, and not the terms. Each then transforms all of x,
  /// but no term goes from one to another. The bits are the same.
  bool shares_channels() const {
    return to_.channels >= std::max(cpu_.threads * line, (cpu_.threads - 1) * term_tiles_);
  }

  /// For some output `channels`, on the thread that they name. Only short terms come several at
  /// once.
  void write_terms(Index term, Index count, Part channels, const float* x, const float* dy, Sum to,
                   Scratch scratch) const {
    const Space space = space_on(scratch.of_thread(channels.index));
    const PointShape outputs{simd_.points, outputs_.rows, channels.size()};
    const Index stride = outputs.row_stride;
    const Index begin = first_tile(term);
    const Index end = first_tile(term + count);
    for_blocks(begin, end, x, space, [&](simd::TileRun run) {
      run.channels = channels.size();
      simd_.gradients_to_points(run, dy + channels.begin, outputs.at(space.outputs));
      const bool starts = has_short_terms() || run.first == begin;
      const bool ends = has_short_terms() || run.first + run.count == end;
      for (Index column = 0; column < channels.size(); column += filters_.columns)
        for (Index row = 0; row < from_.channels; row += filters_.rows) {
          const PointShape filters{simd_.points, std::min(filters_.rows, from_.channels - row),
                                   std::min(filters_.columns, channels.size() - column)};
          const simd::Points sums{to.data + row * taps * stride + column, stride, taps * stride};
          for (Index tile = 0; tile < run.count; tile += term_tiles_) {
            simd_.multiply_points({.rows = filters.rows,
                                   .columns = filters.columns,
                                   .depth = std::min(term_tiles_, run.count),
                                   .a = inputs_.at(space.inputs + tile * inputs_.row_stride + row),
                                   .b = outputs.at(space.outputs + tile * stride + column),
                                   .c = filters.at(space.filters),
                                   .transposed = true,
                                   .add = !starts});
            if (ends)
              simd_.points_to_taps(filters.at(space.filters), filters.rows, filters.columns, sums,
                                   to.add);
          }
        }
    });
  }

  void transpose(const Matrix& from, float* to, Index to_stride) const {
    routines(cpu_).exact.pack_strips(factor(from.transposed()), to, to_stride);
  }

  /// These copy between the gradient of some output `channels` and the layout of their terms.
  void load(Sum dweight, Part channels, float* sums) const {
    const Index stride = align_up(channels.size(), line);
    std::fill_n(sums, filter_size() * stride, 0.0F);
    if (dweight.add)
      transpose(Matrix::of(dweight.data + channels.begin * filter_size(), channels.size(),
                           filter_size(), filter_size()),
                sums, stride);
  }
  void store(const float* sums, Part channels, float* dweight) const {
    transpose(Matrix::of(sums, filter_size(), channels.size(), align_up(channels.size(), line)),
              dweight + channels.begin * filter_size(), filter_size());
  }

  /// Transforms the windows of a few tiles at a time, and calls `body(those tiles of the output)`.
  template <class Body>
  void for_blocks(Index begin, Index end, const float* from, Space space, Body body) const {
    simd::TileRun windows = from_;
    simd::TileRun run = to_;
    for (Index first = begin; first < end; first += inputs_.rows) {
      windows.first = run.first = first;
      windows.count = run.count = std::min(inputs_.rows, end - first);
      simd_.windows_to_points(windows, from, inputs_.at(space.inputs));
      body(run);
    }
  }

  Cpu cpu_;
  const simd::WinogradRoutines& simd_;
  Product product_;
  simd::TileRun from_{};
  simd::TileRun to_{};
  Index term_tiles_ = 0;  ///< of a term of the weights' gradient
  PointShape inputs_{};
  PointShape outputs_{};
  PointShape filters_{};  ///< as many as a thread holds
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
