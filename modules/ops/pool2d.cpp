module;
#include <algorithm>
#include <any>
#include <string>
#include <utility>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;

namespace snug::ops {
namespace {

using kernels::Pooling;

/// The first index and the length of the window at `position`, cut to the image.
std::pair<Index, Index> covered(kernels::Slide slide, Index position, Index extent) {
  const Index start = position * slide.stride - slide.padding;
  const Index first = std::max<Index>(start, 0);
  return {first, std::min(start + slide.kernel, extent) - first};
}

/// Calls `body(patch, its offset in the input, the offset of its output pixel)` over one sample.
template <class Body>
void for_patches(const kernels::Window& window, Index sample, Body body) {
  const Index row_stride = window.width * window.channels;
  const Index rows = window.out_height();
  const Index columns = window.out_width();
  Index out = sample * rows * columns * window.channels;
  for (Index row = 0; row < rows; ++row) {
    const auto [top, height] = covered(window.down, row, window.height);
    for (Index column = 0; column < columns; ++column, out += window.channels) {
      const auto [left, width] = covered(window.across, column, window.width);
      body(simd::Patch{height, width, window.channels, row_stride},
           sample * window.in_size() + top * row_stride + left * window.channels, out);
    }
  }
}

const char* name_of(Pooling kind) { return kind == Pooling::Max ? "max_pool2d" : "avg_pool2d"; }

struct Pool2d {
  Pooling kind;
  kernels::Window window;
  bool backward = false;  ///< it then reads dy, and for a maximum x

  OpTraits traits() const { return {named(name_of(kind), backward)}; }
  Demand demand(const Operands& of) const {
    return {flops_for(backward ? of.inputs[0] : of.outputs[0], 2) *
            static_cast<double>(window.area())};
  }
  void run(const Call& call) const {
    const simd::Table& simd = routines(call.cpu);
    const float scale = 1 / static_cast<float>(window.area());
    const float* x = call.inputs.back().floats();
    const auto pool = [&](simd::Patch patch, Index in, Index out) {
      if (kind == Pooling::Max)
        simd.patch_max(patch, x + in, call.out() + out);
      else
        simd.patch_mean(patch, scale, x + in, call.out() + out);
    };
    const auto spread = [&](simd::Patch patch, Index in, Index out) {
      if (kind == Pooling::Max)
        simd.patch_max_gradient(patch, x + in, call.in(0) + out, call.out() + in);
      else
        simd.patch_mean_gradient(patch, scale, call.in(0) + out, call.out() + in);
    };
    split(call.cpu, call.context.samples, window.in_size(), [&](Part part) {
      for (Index sample = part.begin; sample < part.end; ++sample) {
        if (backward) {
          std::fill_n(call.out() + sample * window.in_size(), window.in_size(), 0.0F);
          for_patches(window, sample, spread);
        } else {
          for_patches(window, sample, pool);
        }
      }
    });
  }
  void gradient(Backward& back) const {
    std::vector reads{back.upstream()};
    if (kind == Pooling::Max) reads.push_back(back.input(0));
    back.emit({0}, Pool2d{kind, window, true}, reads);
  }
};

}  // namespace

TensorId pool2d(Graph& graph, TensorId x, Pooling kind, const Slides& slides) {
  const std::string name = name_of(kind);
  const kernels::Window window = window_over(graph, name, x, slides);
  if (2 * slides.down.padding > slides.down.kernel ||
      2 * slides.across.padding > slides.across.kernel)
    throw InputError(name + " may be padded by at most half its kernel");
  const Shape to{window.out_height(), window.out_width(), window.channels};
  checked_multiply(2 * to.elements(), window.area());  // refuses work that could never end
  return graph.compute(Pool2d{kind, window}, {x}, to);
}

}  // namespace snug::ops
