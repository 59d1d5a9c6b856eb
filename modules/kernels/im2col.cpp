// Each window becomes a row, in the order of a filter's weights. A few hundred are taken at a time,
// whichever samples they are from. No sum depends on where those blocks are cut.
module;
#include <algorithm>
#include <memory>

module snug.kernels;

namespace snug::kernels {
namespace {

using Product = Convolution::Product;

constexpr Index block_windows = 400;

class Im2col final : public Convolution {
 public:
  Im2col(const Cpu& cpu, const ConvolutionShape& shape, Product product)
      : cpu_{cpu.threads, cpu.isa}, shape_(shape), product_(product) {}

  Needs needs() const override {
    const Matrix windows = windows_at(nullptr, block_windows);
    const auto [a, b, c] = factors(windows, pixels_of(nullptr, 0, block_windows), nullptr);
    const MatmulNeeds product = matmul_needs(cpu_, a, b, c.dtype);
    return {.flops = checked_add(shape_.direct_flops(), 40 * window_.out_pixels() * depth_),
            .scratch = Scratch::bytes_for(block_windows * depth_) + product.scratch,
            .thread_scratch = product.thread_scratch};
  }

  void apply(Index samples, const float* from, const float* weight, const float* bias, float* to,
             const Epilogue& epilogue, Scratch scratch) const override {
    const bool forward = product_ == Product::Output;
    const Index size = forward ? shape_.out_size() : window_.in_size();
    if (!forward) clear(cpu_, to, samples * size);
    for_blocks(samples, scratch, [&](Index first, const Matrix& windows, Scratch rest) {
      if (forward) gather(from, first, windows);
      const auto [a, b, c] =
          factors(windows, pixels_of(forward ? to : from, first, windows.rows), weight);
      matmul(cpu_, a, b, c, {.bias = forward ? bias : nullptr}, rest);
      if (!forward) scatter(windows, first, to);
    });
    split(cpu_, samples, size, [&](Part part) {
      kernels::apply(cpu_, epilogue, to + part.begin * size, part.begin * size, part.size() * size);
    });
  }

  void learn(Index samples, const float* x, const float* dy, Sum dweight,
             Scratch scratch) const override {
    for_blocks(samples, scratch, [&](Index first, const Matrix& windows, Scratch rest) {
      gather(x, first, windows);
      const auto [a, b, c] = factors(windows, pixels_of(dy, first, windows.rows), dweight.data);
      matmul(cpu_, a, b, c, {.add = dweight.add || first > 0}, rest);
    });
  }

 private:
  struct Factors {
    Matrix a, b, c;
  };

  Factors factors(const Matrix& windows, const Matrix& pixels, const float* weight) const {
    const Matrix filters = Matrix::of(weight, shape_.out_channels, depth_, depth_);
    if (product_ == Product::Output) return {windows, filters.transposed(), pixels};
    if (product_ == Product::InputGradient) return {pixels, filters, windows};
    return {pixels.transposed(), windows, filters};
  }

  Matrix windows_at(const float* space, Index count) const {
    return Matrix::of(space, count, depth_, depth_);
  }
  /// Some of the output's, or of its gradient's.
  Matrix pixels_of(const float* y, Index first, Index count) const {
    const Index width = shape_.out_channels;
    return Matrix::of(y ? y + first * width : nullptr, count, width, width);
  }

  template <class Body>
  void for_blocks(Index samples, Scratch scratch, const Body& body) const {
    const float* space = scratch.floats(block_windows * depth_);
    const Index total = samples * window_.out_pixels();
    const Index size = divide_up(total, divide_up(total, block_windows));
    for (Index first = 0; first < total; first += size)
      body(first, windows_at(space, std::min(size, total - first)), scratch);
  }

  /// Calls `body(tap, offset of its pixel in the input)` for the taps of a window that lie inside.
  template <class Body>
  void for_taps(Index index, const Body& body) const {
    const auto [height, width, channels, down, across] = window_;
    const Index sample = index / window_.out_pixels();
    const Index top =
        index % window_.out_pixels() / window_.out_width() * down.stride - down.padding;
    const Index left = index % window_.out_width() * across.stride - across.padding;
    for (Index y = std::max<Index>(top, 0); y < std::min(top + down.kernel, height); ++y)
      for (Index x = std::max<Index>(left, 0); x < std::min(left + across.kernel, width); ++x)
        body((y - top) * across.kernel + x - left, ((sample * height + y) * width + x) * channels);
  }

  void gather(const float* x, Index first, const Matrix& windows) const {
    const Index area = window_.area();
    const Index channels = window_.channels;
    split(cpu_, windows.rows, depth_, [&](Part part) {
      for (Index row = part.begin; row < part.end; ++row) {
        float* to = windows.row(row);
        std::fill_n(to, depth_, 0.0F);
        for_taps(first + row, [=](Index tap, Index pixel) {
          for (Index c = 0; c < channels; ++c) to[c * area + tap] = x[pixel + c];
        });
      }
    });
  }

  /// Threads share the channels, since windows overlap.
  void scatter(const Matrix& windows, Index first, float* dx) const {
    const Index area = window_.area();
    split(cpu_, window_.channels, windows.rows * area, [&](Part own) {
      for (Index row = 0; row < windows.rows; ++row)
        for_taps(first + row, [=, from = windows.row(row)](Index tap, Index pixel) {
          for (Index c = own.begin; c < own.end; ++c) dx[pixel + c] += from[c * area + tap];
        });
    });
  }

  Cpu cpu_;  ///< in float32, as all convolutions are
  ConvolutionShape shape_;
  Product product_;
  Window window_ = shape_.window;
  Index depth_ = window_.channels * window_.area();
};

}  // namespace

bool suits_im2col(const ConvolutionShape& shape, Product product) {
  const Index depth = shape.window.channels * shape.window.area();
  const bool is_large = shape.groups == 1 && shape.out_channels >= 64 && depth >= 512;
  // oneDNN writes the weights' gradient anew for each sample, which costs more than reading them.
  return is_large && (product == Product::WeightGradient || shape.window.out_pixels() < 100);
}

std::shared_ptr<const Convolution> im2col_convolution(const Cpu& cpu, const ConvolutionShape& shape,
                                                      Product product) {
  return std::make_shared<Im2col>(cpu, shape, product);
}

}  // namespace snug::kernels
