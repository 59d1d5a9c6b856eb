#include <limits>

#include "harness.hpp"

namespace snug {
namespace {

using kernels::Pooling;

/// Calls `visit(output pixel, input pixel, position in the kernel)` over all samples.
void for_taps(const Shape& image, const ops::Slides& slides,
              const std::function<void(Index, Index, Index)>& visit) {
  const auto [down, across] = slides;
  const Index rows = down.positions(image[0]);
  const Index columns = across.positions(image[1]);
  for (Index out = 0; out < samples * rows * columns; ++out)
    for (Index tap = 0; tap < down.kernel * across.kernel; ++tap) {
      const Index y = out / columns % rows * down.stride - down.padding + tap / across.kernel;
      const Index x = out % columns * across.stride - across.padding + tap % across.kernel;
      if (y >= 0 && y < image[0] && x >= 0 && x < image[1])
        visit(out, (out / columns / rows * image[0] + y) * image[1] + x, tap);
    }
}

Index output_pixels(const Shape& image, const ops::Slides& slides) {
  return samples * slides.down.positions(image[0]) * slides.across.positions(image[1]);
}

OpCase conv_case(const Shape& image, Index out, const ops::Slides& slides, Index groups,
                 bool bias) {
  const Index in = image[2] / groups;
  const Index area = slides.down.kernel * slides.across.kernel;
  OpCase test{{activation(image), weight({out, in, slides.down.kernel, slides.across.kernel})},
              [=](Graph& graph, const Ids& x) {
                return ops::conv2d(graph, x[0], x[1], bias ? std::optional(x[2]) : std::nullopt,
                                   slides, groups);
              },
              [=](const OperandValues& x) {
                Values y(output_pixels(image, slides) * out);
                for (Index i = 0; bias && i < std::ssize(y); ++i) y[i] = x[2][i % out];
                for_taps(image, slides, [&](Index to, Index from, Index tap) {
                  for (Index o = 0; o < out; ++o)
                    for (Index i = 0; i < in; ++i)
                      y[to * out + o] += x[0][from * image[2] + o / (out / groups) * in + i] *
                                         x[1][(o * in + i) * area + tap];
                });
                return y;
              }};
  if (bias) test.operands.push_back(weight({out}));
  return test;
}

void check_conv(const Shape& image, Index out, const ops::Slides& slides, Index groups) {
  check(conv_case(image, out, slides, groups, /*bias=*/true));
}

TEST(Conv2d, AnySmallShape) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const auto up_to = [&](Index most) { return static_cast<Index>(random() % most) + 1; };
  for (int round = 0; round < 120; ++round) {
    const Index kernel = round % 2 == 0 ? 1 : up_to(4);
    const kernels::Slide slide{kernel, up_to(3), round % 4 == 0 ? 0 : up_to(kernel + 1) / 2};
    const Index groups = round % 5 == 0 ? 2 : 1;
    const Shape image{3 + up_to(5), 3 + up_to(5), groups * up_to(10)};
    const Index out = groups * up_to(10);
    SCOPED_TRACE(testing::Message() << "round " << round << ": " << to_string(image));
    check_on(conv_case(image, out, {slide, slide}, groups, /*bias=*/round % 3 == 0),
             {2, kernels::supported_isas().back()});
  }
}

TEST(Conv2d, PointwiseSkippingPixelsOfFewChannels) {
  for (const Index channels : {2, 3, 4, 7}) check_conv({8, 8, channels}, 8, {{1, 2}, {1, 2}}, 1);
}

TEST(Conv2d, Plain) { check_conv({9, 8, 17}, 19, {{3, 1, 1}, {3, 1, 1}}, 1); }
TEST(Conv2d, FewChannels) { check_conv({9, 8, 7}, 19, {{3, 1, 1}, {3, 1, 1}}, 1); }
TEST(Conv2d, WinogradWithAnyPadding) {
  for (const Index padding : {0, 1, 2}) {
    const ops::Slides slides{{3, 1, padding}, {3, 1, 2 - padding}};
    ASSERT_TRUE(kernels::suits_winograd({{3, 6, 16, slides.down, slides.across}, 70, 1, true}));
    check_conv({3, 6, 16}, 70, slides, 1);
  }
  check_conv({1, 1, 67}, 16, {{3, 1, 1}, {3, 1, 1}}, 1);
}
TEST(Conv2d, WinogradInSeveralTermsOfSeveralBlocks) {
  const ops::Slides slides{{3, 1, 1}, {3, 1, 1}};
  check_conv({21, 25, 16}, 18, slides, 1);
  // Each has 258 tiles, of 2 x 2 and of 4 x 4.
  for (const Shape& image : {Shape{2, 515, 16}, Shape{3, 1029, 16}})
    check(conv_case(image, 18, slides, 1, /*bias=*/false));
}
/// Small images take tiles of 2 x 2 and large ones of 4 x 4, sooner for the output than the weight.
TEST(Conv2d, WinogradWithEitherTileAtEveryEdge) {
  for (const Index height : {2, 5, 7, 16})
    for (const Index width : {6, 11, 12, 17}) {
      SCOPED_TRACE(testing::Message() << height << " x " << width);
      const ops::Slides slides{{3, 1, 1 + width % 2}, {3, 1, height % 3}};
      check_on(conv_case({height, width, 16}, 17, slides, 1, /*bias=*/true),
               {2, kernels::supported_isas().back()});
    }
}
TEST(Conv2d, AsOneProductOfBlocksThatEndWithinASample) {
  const ops::Slides slides{{3, 2, 1}, {2, 1, 1}};
  ASSERT_TRUE(kernels::suits_im2col({{17, 9, 87, slides.down, slides.across}, 65, 1, true},
                                    kernels::Convolution::Product::InputGradient));
  check_on(conv_case({17, 9, 87}, 65, slides, 1, /*bias=*/true),
           {3, kernels::supported_isas().back()});
}
TEST(Conv2d, OneChannel) { check_conv({12, 12, 1}, 8, {{5, 1, 0}, {5, 1, 0}}, 1); }
TEST(Conv2d, StridedAndUneven) { check_conv({11, 9, 5}, 7, {{3, 2, 1}, {2, 3, 0}}, 1); }
TEST(Conv2d, PointwiseSkippingPixels) { check_conv({8, 8, 16}, 32, {{1, 2, 0}, {1, 2, 0}}, 1); }
TEST(Conv2d, Grouped) { check_conv({7, 7, 6}, 9, {{3, 1, 1}, {3, 1, 1}}, 3); }
TEST(Conv2d, Depthwise) { check_conv({7, 7, 20}, 20, {{3, 1, 1}, {3, 1, 1}}, 20); }
TEST(Conv2d, PaddedPastItsKernel) { check_conv({3, 4, 4}, 5, {{2, 1, 3}, {1, 2, 2}}, 1); }

void check_pool(Pooling kind, const Shape& image, const ops::Slides& slides) {
  const Index channels = image[2];
  const auto area = static_cast<double>(slides.down.kernel * slides.across.kernel);
  check({{activation(image)},
         [=](Graph& graph, const Ids& x) { return ops::pool2d(graph, x[0], kind, slides); },
         [=](const OperandValues& x) {
           Values y(output_pixels(image, slides) * channels,
                    kind == Pooling::Max ? std::numeric_limits<double>::lowest() : 0);
           for_taps(image, slides, [&](Index to, Index from, Index /*tap*/) {
             for (Index c = 0; c < channels; ++c) {
               double& result = y[to * channels + c];
               const double value = x[0][from * channels + c];
               result = kind == Pooling::Max ? std::max(result, value) : result + value / area;
             }
           });
           return y;
         }});
}

TEST(Op, Pool2d) {
  for (const Pooling kind : {Pooling::Max, Pooling::Mean}) {
    check_pool(kind, {21, 20, 21}, {{3, 2, 1}, {3, 2, 1}});
    check_pool(kind, {5, 7, 3}, {{2, 2, 0}, {3, 3, 0}});
  }
}

TEST(Op, MaxPoolGivesATieToTheFirst) {
  OpRig rig({{activation({2, 2, 1})},
             [](Graph& graph, const Ids& x) {
               return ops::pool2d(graph, x[0], Pooling::Max, {{2, 2}, {2, 2}});
             }},
            Cpu{});
  rig.run({Values(samples * 4, 1)}, Values(samples, 3));
  const Values gradient = rig.gradient(0);
  EXPECT_EQ(Values(gradient.begin(), gradient.begin() + 4), (Values{3, 0, 0, 0}));
}

/// Normalises together the elements with the same `set_of(index)`, of which there are `sets`.
void check_norm(const Shape& shape, Index sets, const std::function<Index(Index)>& set_of,
                const std::function<TensorId(Graph&, TensorId, const ops::Affine&)>& build) {
  check({{activation(shape), weight({shape[-1]}), weight({shape[-1]})},
         [&](Graph& graph, const Ids& x) { return build(graph, x[0], {x[1], x[2]}); },
         [&](const OperandValues& x) {
           const Index size = std::ssize(x[0]);
           const double share = static_cast<double>(sets) / static_cast<double>(size);
           Values mean(sets);
           Values variance(sets);
           Values y(size);
           for (Index i = 0; i < size; ++i) mean[set_of(i)] += share * x[0][i];
           for (Index i = 0; i < size; ++i)
             variance[set_of(i)] += share * std::pow(x[0][i] - mean[set_of(i)], 2);
           for (Index i = 0; i < size; ++i)
             y[i] = (x[0][i] - mean[set_of(i)]) / std::sqrt(variance[set_of(i)] + 1e-5) *
                        x[1][i % shape[-1]] +
                    x[2][i % shape[-1]];
           return y;
         }});
}

TEST(Op, LayerNorm) {
  check_norm({140, 37}, samples * 140, [](Index i) { return i / 37; }, ops::layer_norm);
}

TEST(Op, GroupNorm) {
  check_norm(
      {400, 21}, samples * 3, [](Index i) { return i / 21 / 400 * 3 + i % 21 / 7; },
      [](Graph& graph, TensorId x, const ops::Affine& affine) {
        return ops::group_norm(graph, x, 3, affine);
      });
}

TEST(Op, BatchNorm) {
  for (const Shape shape : {Shape{250, 21}, Shape{21}})
    check_norm(
        shape, 21, [](Index i) { return i % 21; },
        [](Graph& graph, TensorId x, const ops::Affine& affine) {
          return ops::batch_norm(graph, x, affine,
                                 {graph.buffer("mean", {21}, DType::F32, {}),
                                  graph.buffer("variance", {21}, DType::F32, {}),
                                  graph.buffer("batches", {}, DType::I64, {})});
        });
}

TEST(Op, BatchNormWithFixedStatistics) {
  const Shape each{21};
  for (const Shape shape : {Shape{450, 21}, each}) {
    const OpCase test{
        {activation(shape), weight(each), weight(each), data_of(each), data_of(each)},
        [](Graph& graph, const Ids& in) {
          return ops::batch_norm_fixed(graph, in[0], {in[1], in[2], 0.1F}, {in[3], in[4]});
        },
        [](const OperandValues& in) {
          Values y = in[0];
          for (Index i = 0, c = 0; i < std::ssize(y); c = ++i % 21)
            y[i] = (y[i] - in[3][c]) / std::sqrt(in[4][c] + 0.1) * in[1][c] + in[2][c];
          return y;
        }};
    check(test);

    std::mt19937 random(shape.rank());
    OperandValues operands;
    for (const Operand& operand : test.operands) operands.push_back(values_for(operand, random));
    OpRig trained(test, {});
    OpRig frozen(test, {}, true, {"1", "2"});
    for (OpRig* rig : {&trained, &frozen}) rig->run(operands, operands[0]);
    EXPECT_EQ(frozen.gradient(0), trained.gradient(0));
  }
}

}  // namespace
}  // namespace snug
