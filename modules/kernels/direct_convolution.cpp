module;
#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onednn.hpp"
#include "simd/table.hpp"

module snug.kernels;

namespace snug::kernels {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;
using Product = Convolution::Product;
constexpr auto f32 = dnnl::memory::data_type::f32;

Layout weight_layout(const ConvolutionShape& shape, bool plain) {
  const Window& window = shape.window;
  dnnl::memory::dims extents{shape.out_channels / shape.groups, window.channels / shape.groups,
                             window.down.kernel, window.across.kernel};
  if (shape.groups == 1) return {extents, f32, plain ? Tag::oihw : Tag::any};
  extents.insert(extents.begin(), shape.groups);
  return {extents, f32, plain ? Tag::goihw : Tag::any};
}

dnnl::primitive_desc describe(const ConvolutionShape& shape, Product product) {
  const Window& window = shape.window;
  const Layout x({1, window.channels, window.height, window.width}, f32, Tag::nhwc);
  const Layout y({1, shape.out_channels, window.out_height(), window.out_width()}, f32, Tag::nhwc);
  const Layout weight = weight_layout(shape, false);
  const Layout bias = shape.bias ? Layout({shape.out_channels}, f32, Tag::a) : Layout();
  const dnnl::memory::dims stride{window.down.stride, window.across.stride};
  const dnnl::memory::dims padding{window.down.padding, window.across.padding};
  const auto direct = dnnl::algorithm::convolution_direct;
  const auto attributes = onednn::with_own_scratch();

  dnnl::convolution_forward::primitive_desc forward(
      onednn::engine(), dnnl::prop_kind::forward_training, direct, x, weight, bias, y, stride,
      padding, padding, attributes);
  if (product == Product::InputGradient)
    return dnnl::convolution_backward_data::primitive_desc(
        onednn::engine(), direct, x, weight, y, stride, padding, padding, forward, attributes);
  if (product == Product::WeightGradient)
    return dnnl::convolution_backward_weights::primitive_desc(
        onednn::engine(), direct, x, weight, y, stride, padding, padding, forward, attributes);
  return forward;
}

Bytes size_of(const Layout& layout) { return align_up(static_cast<Bytes>(layout.get_size())); }

/// Compiled for a single sample. Threads share the samples.
class Direct final : public Convolution {
 public:
  Direct(const Cpu& cpu, const ConvolutionShape& shape, Product product)
      : cpu_(cpu), shape_(shape), product_(product) {
    try {
      split(cpu, 1, 1, [&](Part) { compile(); });  // for one thread
    } catch (const dnnl::error& error) {
      throw InputError(std::string("oneDNN has no convolution of this shape: ") + error.what());
    }
    probe_layer();
  }

  Needs needs() const override { return needs_; }

  void apply(Index samples, const float* from, const float* weight, const float* bias, float* to,
             const Epilogue& epilogue, Scratch scratch) const override {
    float* packed = scratch.floats(packed_floats_);
    convert(weight, packed, scratch);
    const bool forward = product_ == Product::Output;
    const Index size = forward ? shape_.out_size() : shape_.window.in_size();
    for_samples(samples, scratch, [&](Part, Index sample, auto run) {
      run(forward ? from : to, packed, bias, forward ? to : from);
      kernels::apply(cpu_, epilogue, to + sample * size, sample * size, size);
    });
  }

  void learn(Index samples, const float* x, const float* dy, Sum dweight,
             Scratch scratch) const override {
    const Index size = packed_floats_;
    float* totals = scratch.floats(cpu_.threads * size);
    float* terms = scratch.floats(cpu_.threads * size);
    const int parts = for_samples(samples, scratch, [&](Part part, Index sample, auto run) {
      float* total = totals + part.index * size;
      float* term = sample == part.begin ? total : terms + part.index * size;
      run(x, term, nullptr, dy);
      if (term != total) routines(cpu_).add(total, term, total, size);
    });
    gather_sums(cpu_, totals + size, parts - 1, size, {totals, true}, size);
    convert(totals, terms, scratch);
    accumulate(cpu_, terms, dweight, shape_.weight_size());
  }

 private:
  void compile() {
    const dnnl::primitive_desc description = describe(shape_, product_);
    const dnnl::primitive primitive(description);
    const bool learns = product_ == Product::WeightGradient;
    const Layout packed = learns ? description.diff_weights_desc() : description.weights_desc();
    const Layout plain = weight_layout(shape_, true);
    const dnnl::reorder::primitive_desc conversion(onednn::engine(), learns ? packed : plain,
                                                   onednn::engine(), learns ? plain : packed,
                                                   onednn::with_own_scratch());
    reorder_ = {
        dnnl::reorder(conversion), conversion, {DNNL_ARG_FROM, DNNL_ARG_TO, DNNL_ARG_SCRATCHPAD}};
    const int x = product_ == Product::InputGradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
    const int y = product_ == Product::Output ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
    const int weight = learns ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
    for (int thread = 0; thread < cpu_.threads; ++thread)
      callers_.push_back(
          {primitive, description, {x, weight, DNNL_ARG_BIAS, y, DNNL_ARG_SCRATCHPAD}});

    packed_floats_ = size_of(packed) / Bytes{sizeof(float)};
    workspace_ = size_of(description.scratchpad_desc());
    reorder_workspace_ = size_of(conversion.scratchpad_desc());
    needs_ = {.flops = shape_.direct_flops(),
              .scratch = reorder_workspace_ + cpu_.threads * workspace_ +
                         (learns ? 2 * cpu_.threads : 1) * size_of(packed),
              .code = 256 * kib + 8 * kib * cpu_.threads,
              .whole_samples = true};
    // Its fallback for odd shapes copies the operands of a matrix product to the heap.
    if (std::string_view(description.impl_info_str()).find("gemm:") != std::string_view::npos)
      needs_.library =
          cpu_.threads * (workspace_ + size_of(packed) + Scratch::bytes_for(image_floats()));
  }

  /// Some of oneDNN's code is generated or paged in by its first call, so make that call now, while
  /// memory is still to be measured. Large operands would themselves endanger the budget.
  void probe_layer() const {
    const Index operand = std::max(image_floats(), shape_.weight_size());
    const Bytes bytes = 2 * Scratch::bytes_for(operand) + needs_.scratch;
    if (bytes > 4 * mib) return;
    struct alignas(tensor_alignment) Line {
      std::byte first;
    };
    std::vector<Line> lines(bytes / tensor_alignment);
    Scratch space(std::as_writable_bytes(std::span(lines)));
    const float* zeros = space.floats(operand);
    float* out = space.floats(operand);
    if (product_ == Product::WeightGradient)
      learn(1, zeros, zeros, {out, false}, space);
    else
      apply(1, zeros, zeros, zeros, out, {}, space);
  }

  Index image_floats() const { return std::max(shape_.window.in_size(), shape_.out_size()); }

  // NOLINTNEXTLINE(readability-non-const-parameter): oneDNN writes through it.
  void convert(const float* from, float* to, Scratch& space) const {
    const std::byte* room = space.take(reorder_workspace_).data();
    split(cpu_, 1, 1, [&](Part) { (*reorder_)({from, to, room}); });
  }

  /// Calls `body(part, sample, run)`, where `run(x, weight, bias, y)` computes one sample.
  template <class Body>
  int for_samples(Index samples, Scratch space, Body body) const {
    return split(cpu_, samples, needs_.flops / 32, [&](Part part) {
      const std::byte* room = space.part(part.index, workspace_).take(workspace_).data();
      for (Index sample = part.begin; sample < part.end; ++sample)
        body(part, sample,
             [&](const float* x, const float* weight, const float* bias, const float* y) {
               callers_[part.index]({x + sample * shape_.window.in_size(), weight, bias,
                                     y + sample * shape_.out_size(), room});
             });
    });
  }

  Cpu cpu_;
  ConvolutionShape shape_;
  Product product_;
  Needs needs_;
  std::vector<onednn::Caller> callers_;    ///< one per thread
  std::optional<onednn::Caller> reorder_;  ///< weights into oneDNN's layout, or their gradient out
  Index packed_floats_ = 0;                ///< of the weights in that layout
  Bytes workspace_ = 0;                    ///< oneDNN's, per thread
  Bytes reorder_workspace_ = 0;
};

}  // namespace

std::shared_ptr<const Convolution> direct_convolution(const Cpu& cpu, const ConvolutionShape& shape,
                                                      Product product) {
  return std::make_shared<Direct>(cpu, shape, product);
}

}  // namespace snug::kernels
