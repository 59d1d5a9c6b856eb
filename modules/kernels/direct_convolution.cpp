module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "onednn.hpp"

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
      split(cpu, 1, 1, [&](Part) { compile(); });  // in the kernels' float mode
    } catch (const dnnl::error& error) {
      throw InputError(std::string("oneDNN has no convolution of this shape: ") + error.what());
    }
    probe_layer();
  }

  Needs needs() const override { return needs_; }

  void apply(Index samples, const float* from, const float* weight, const float* bias, float* to,
             const Epilogue& epilogue, Scratch scratch) const override {
    std::byte* rooms = scratch.take(rooms_bytes()).data();
    float* packed = scratch.floats(packed_floats_);
    reorder(*pack_, weight, packed, rooms);
    const bool forward = product_ == Product::Output;
    const Index size = forward ? shape_.out_size() : shape_.window.in_size();
    split(cpu_, samples, sample_work(), [&](Part part) {
      for (Index sample = part.begin; sample < part.end; ++sample) {
        run(part.index, sample, {forward ? from : to, packed, bias, forward ? to : from}, rooms);
        kernels::apply(cpu_, epilogue, to + sample * size, sample * size, size);
      }
    });
  }

  void learn(Index samples, const float* x, const float* dy, Sum dweight,
             Scratch scratch) const override {
    std::byte* rooms = scratch.take(rooms_bytes()).data();
    float* packed = scratch.floats(packed_floats_);
    if (dweight.add) reorder(*pack_, dweight.data, packed, rooms);
    add_terms(cpu_, terms_of(samples), std::array{Sum{packed, dweight.add}}, scratch,
              [&](Index sample, const float* term, int thread) {
                run(thread, sample, {x, term, nullptr, dy}, rooms);
              });
    reorder(*unpack_, packed, dweight.data, rooms);
  }

 private:
  /// oneDNN writes the one that is the product's result. The images are those of all samples.
  struct Operands {
    const float* x;
    const float* weight;
    const float* bias;
    const float* y;
  };

  void compile() {
    const team::SerialLibraries serial;
    const dnnl::primitive_desc description = describe(shape_, product_);
    const dnnl::primitive primitive(description);
    const bool learns = product_ == Product::WeightGradient;
    const Layout packed = learns ? description.diff_weights_desc() : description.weights_desc();
    const Layout plain = weight_layout(shape_, true);
    workspace_ = size_of(description.scratchpad_desc());
    pack_ = compile_reorder(plain, packed);
    if (learns) unpack_ = compile_reorder(packed, plain);
    const int x = product_ == Product::InputGradient ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC;
    const int y = product_ == Product::Output ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST;
    const int weight = learns ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS;
    for (int thread = 0; thread < cpu_.threads; ++thread)
      callers_.push_back(
          {primitive, description, {x, weight, DNNL_ARG_BIAS, y, DNNL_ARG_SCRATCHPAD}});

    packed_floats_ = size_of(packed) / Bytes{sizeof(float)};
    needs_ = {.flops = shape_.direct_flops(),
              .scratch = rooms_bytes() + size_of(packed),
              .code = 256 * kib + 8 * kib * cpu_.threads,
              .whole_samples = true};
    if (learns) needs_.terms = terms_of(1);
    // Its fallback for odd shapes copies the operands of a matrix product to the heap.
    if (std::string_view(description.impl_info_str()).find("gemm:") != std::string_view::npos)
      needs_.library =
          cpu_.threads * (workspace_ + size_of(packed) + Scratch::bytes_for(image_floats()));
  }

  onednn::Caller compile_reorder(const Layout& from, const Layout& to) {
    const dnnl::reorder::primitive_desc description(onednn::engine(), from, onednn::engine(), to,
                                                    onednn::with_own_scratch());
    reorder_workspace_ = std::max(reorder_workspace_, size_of(description.scratchpad_desc()));
    return {
        dnnl::reorder(description), description, {DNNL_ARG_FROM, DNNL_ARG_TO, DNNL_ARG_SCRATCHPAD}};
  }

  /// Some of oneDNN's code is generated or paged in by its first call, so make that call now, while
  /// memory is still to be measured. Large operands would themselves endanger the budget.
  void probe_layer() const {
    const Index operand = std::max(image_floats(), shape_.weight_size());
    const Bytes bytes = 2 * Scratch::bytes_for(operand) + needs_.scratch +
                        (needs_.terms ? needs_.terms->scratch_bytes(cpu_) : 0);
    if (bytes > 4 * mib) return;
    struct alignas(tensor_alignment) Line {
      std::byte first;
    };
    std::vector<Line> lines(bytes / tensor_alignment);
    Scratch space(std::as_writable_bytes(std::span(lines)));
    const float* zeros = space.floats(operand);
    float* out = space.floats(operand);
    if (product_ == Product::WeightGradient)
      learn(1, zeros, zeros, {out, true}, space);
    else
      apply(1, zeros, zeros, zeros, out, {}, space);
  }

  Index image_floats() const { return std::max(shape_.window.in_size(), shape_.out_size()); }
  Index sample_work() const { return shape_.direct_flops() / 32; }
  Terms terms_of(Index samples) const { return {samples, packed_floats_, sample_work()}; }
  /// oneDNN's workspaces, for all threads or for a reorder.
  Bytes rooms_bytes() const { return std::max(cpu_.threads * workspace_, reorder_workspace_); }

  // NOLINTBEGIN(readability-non-const-parameter): oneDNN writes through them.
  void reorder(const onednn::Caller& caller, const float* from, float* to, std::byte* rooms) const {
    split(cpu_, 1, 1, [&](Part) { caller({from, to, rooms}); });
  }
  void run(int thread, Index sample, Operands of, std::byte* rooms) const {
    callers_[thread]({of.x + sample * shape_.window.in_size(), of.weight, of.bias,
                      of.y + sample * shape_.out_size(), rooms + thread * workspace_});
  }
  // NOLINTEND(readability-non-const-parameter)

  Cpu cpu_;
  ConvolutionShape shape_;
  Product product_;
  Needs needs_;
  std::vector<onednn::Caller> callers_;   ///< one per thread
  std::optional<onednn::Caller> pack_;    ///< weights, or their gradient, into oneDNN's layout
  std::optional<onednn::Caller> unpack_;  ///< the gradient out of it
  Index packed_floats_ = 0;               ///< of the weights in that layout
  Bytes workspace_ = 0;                   ///< oneDNN's, per thread
  Bytes reorder_workspace_ = 0;
};

}  // namespace

std::shared_ptr<const Convolution> direct_convolution(const Cpu& cpu, const ConvolutionShape& shape,
                                                      Product product) {
  return std::make_shared<Direct>(cpu, shape, product);
}

}  // namespace snug::kernels
