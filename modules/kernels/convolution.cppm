module;
#include <cstdint>
#include <memory>
#include <optional>

export module snug.kernels:convolution;

import snug.core;
import :memory;
import :ordered_sums;

export namespace snug::kernels {

/// How a window moves along one axis of an image.
struct Slide {
  Index kernel = 1;
  Index stride = 1;
  Index padding = 0;

  Index positions(Index extent) const { return (extent + 2 * padding - kernel) / stride + 1; }
};

/// A window over a channels-last image, [height, width, channels].
struct Window {
  Index height;
  Index width;
  Index channels;
  Slide down;
  Slide across;

  Index out_height() const { return down.positions(height); }
  Index out_width() const { return across.positions(width); }
  Index in_size() const { return height * width * channels; }
  Index out_pixels() const { return out_height() * out_width(); }
  Index area() const { return down.kernel * across.kernel; }
};

/// A mean counts the padding as zeros; a maximum leaves it out.
enum class Pooling : std::uint8_t { Max, Mean };

/// Images are channels-last. Weights are [out_channels, channels / groups, height, width].
struct ConvolutionShape {
  Window window;
  Index out_channels;
  Index groups;
  bool bias;

  Index out_size() const { return window.out_pixels() * out_channels; }
  Index weight_size() const { return out_channels * (window.channels / groups) * window.area(); }
  Index direct_flops() const { return checked_multiply(2 * window.out_pixels(), weight_size()); }
};

/// One of a convolution's three products. The same code and scratch serve any micro-batch, so both
/// can be measured before one is chosen. It must not run twice at the same time.
class Convolution {
 public:
  enum class Product : std::uint8_t { Output, InputGradient, WeightGradient };

  struct Needs {
    Index flops = 0;  ///< for a sample, as the same time in a matrix product
    Bytes scratch = 0;
    Bytes thread_scratch = 0;
    Bytes library = 0;           ///< a bound on what oneDNN allocates for itself during a call
    Bytes code = 0;              ///< and on the code and descriptors that it keeps
    bool whole_samples = false;  ///< threads share nothing smaller
    std::optional<Terms> terms;  ///< of one sample, whose scratch comes on top
  };

  virtual ~Convolution() = default;
  virtual Needs needs() const = 0;

  /// The output from x, or the input's gradient from dy, which takes no bias.
  virtual void apply(Index samples, const float* from, const float* weight, const float* bias,
                     float* to, const Epilogue& epilogue, Scratch scratch) const = 0;
  /// Adds the samples' terms in order, so that a batch may be cut anywhere.
  virtual void learn(Index samples, const float* x, const float* dy, Sum dweight,
                     Scratch scratch) const = 0;
};

/// By oneDNN, for any shape.
std::shared_ptr<const Convolution> direct_convolution(const Cpu& cpu, const ConvolutionShape& shape,
                                                      Convolution::Product product);

/// With 4/9 or a quarter of the multiplications, in the shapes that it suits.
std::shared_ptr<const Convolution> winograd_convolution(const Cpu& cpu,
                                                        const ConvolutionShape& shape,
                                                        Convolution::Product product);
bool suits_winograd(const ConvolutionShape& shape);

/// As a matrix product with the windows of several samples, where the weights are too large to be
/// read again for each.
std::shared_ptr<const Convolution> im2col_convolution(const Cpu& cpu, const ConvolutionShape& shape,
                                                      Convolution::Product product);
bool suits_im2col(const ConvolutionShape& shape, Convolution::Product product);

}  // namespace snug::kernels
