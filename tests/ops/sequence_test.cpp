#include <complex>
#include <span>

#include "harness.hpp"

namespace snug {
namespace {

/// The row for `token` of a table whose tiles of `rows` each are the operands from `first` on.
const double* table_row(const OperandValues& in, std::size_t first, Index rows, Index width,
                        Index token) {
  return &in[first + token / rows][token % rows * width];
}

TEST(Op, EmbeddingInTilesWithPositions) {
  static constexpr Index length = 150;
  static constexpr Index width = 35;
  check({{data_of({length}, 11), weight({length + 3, width}), weight({4, width}),
          weight({4, width}), weight({3, width})},
         [](Graph& graph, const Ids& in) {
           return ops::add_positions(graph, ops::embedding(graph, in[0], std::span(in).last(3)),
                                     in[1], ops::Samples::Sequences);
         },
         [](const OperandValues& in) {
           Values y;
           for (Index i = 0; i < samples * length; ++i)
             for (Index c = 0; c < width; ++c)
               y.push_back(table_row(in, 2, 4, width, static_cast<Index>(in[0][i]))[c] +
                           in[1][i % length * width + c]);
           return y;
         }});
}

TEST(Op, ThePaddingTokenGetsNoGradient) {
  OpRig rig({{data_of({1}, 2), weight({2, 1})},
             [](Graph& graph, const Ids& in) {
               return ops::embedding(graph, in[0], std::span(in).last(1), 1);
             }},
            Cpu{});
  EXPECT_EQ(rig.run({{0, 1, 1, 0, 0}, {3, 4}}, Values(samples, 1)), Values({3, 4, 4, 3, 3}));
  EXPECT_EQ(rig.gradient(1), Values({3, 0}));
}

TEST(Op, ProjectedCrossEntropy) {
  static constexpr Index length = 37;
  static constexpr Index width = 6;
  static constexpr Index rows = 150;
  static constexpr Index classes = 2 * rows + 7;
  const OpCase test{{activation({length, width}), data_of({length}, classes), weight({rows, width}),
                     weight({rows, width}), weight({7, width})},
                    [](Graph& graph, const Ids& in) {
                      return ops::projected_cross_entropy(graph, in[0], std::span(in).last(3),
                                                          in[1], true);
                    },
                    [](const OperandValues& in) {
                      Values losses;
                      for (Index i = 0; i < samples * length; ++i) {
                        const auto logit = [&](Index token) {
                          const double* row = table_row(in, 2, rows, width, token);
                          return std::inner_product(row, row + width, &in[0][i * width], 0.0);
                        };
                        double sum = 0;
                        for (Index token = 0; token < classes; ++token)
                          sum += std::exp(logit(token));
                        losses.push_back(std::log(sum) - logit(static_cast<Index>(in[1][i])));
                      }
                      return losses;
                    },
                    true};
  check(test);

  // Logits far beyond what exp can take, and a target that is ignored.
  OpRig rig(test, Cpu{});
  OperandValues in{Values(samples * length * width, 30), Values(samples * length, ignored_target),
                   Values(rows * width, 2), Values(rows * width, -2), Values(7 * width, 1)};
  in[1][0] = 0;
  const Values losses = rig.run(in, {});
  EXPECT_NEAR(losses[0], std::log(rows), 1e-5);
  EXPECT_EQ(losses[1], 0);
  EXPECT_EQ(rig.gradient(0)[width], 0);
  EXPECT_NEAR(rig.gradient(2)[width], 30.0 / rows, 1e-5);
}

TEST(Op, RmsNorm) {
  static constexpr Index width = 37;
  check({{activation({50, width}), weight({width})},
         [](Graph& graph, const Ids& in) { return ops::rms_norm(graph, in[0], in[1], 0.25F); },
         [](const OperandValues& in) {
           Values y;
           for (auto row = in[0].begin(); row != in[0].end(); row += width) {
             const double squares = std::inner_product(row, row + width, row, 0.0);
             for (Index c = 0; c < width; ++c)
               y.push_back(row[c] / std::sqrt(squares / width + 0.25) * in[1][c]);
           }
           return y;
         }});
}

TEST(Op, MultiplyAndScale) {
  check({{activation({4001}), activation({4001})},
         [](Graph& graph, const Ids& in) {
           return ops::scale(graph, ops::multiply(graph, in[0], in[1]), 1.5F);
         },
         [](const OperandValues& in) {
           Values y;
           for (std::size_t i = 0; i < in[0].size(); ++i) y.push_back(1.5 * in[0][i] * in[1][i]);
           return y;
         }});
}

TEST(Op, Rotate) {
  static constexpr Index length = 400;
  static constexpr Index width = 12;  // two heads that turn, and one that does not
  static const std::vector frequencies{0.5F, 0.125F};
  check({{activation({length, width})},
         [](Graph& graph, const Ids& in) {
           return ops::rotate(graph, in[0], 2, frequencies, ops::Samples::Sequences);
         },
         [](const OperandValues& in) {
           Values y = in[0];
           for (Index row = 0; row < samples * length; ++row)
             for (const Index c : {0, 1, 4, 5}) {
               const Index at = row * width + c;
               const auto turned =
                   std::complex(y[at], y[at + 2]) *
                   std::polar(1.0, static_cast<double>(row % length) * frequencies[c % 2]);
               y[at] = turned.real();
               y[at + 2] = turned.imag();
             }
           return y;
         }});
}

constexpr Index heads = 4;
constexpr Index head_width = 5;
constexpr Index width = heads * head_width;
constexpr float scale = 0.375F;

/// Appends one head's output for one query.
void attend(const kernels::Attention& shape, const double* sample, Index head, Index query,
            Values& y) {
  const double* asking = sample + query * shape.packed_width() + head * head_width;
  Values sum(head_width);
  double total = 0;
  for (Index position = 0; position <= query; ++position) {
    const double* key =
        sample + position * shape.packed_width() + width + head / shape.group * head_width;
    const double share = std::exp(scale * std::inner_product(key, key + head_width, asking, 0.0));
    total += share;
    for (Index c = 0; c < head_width; ++c) sum[c] += share * key[shape.key_width() + c];
  }
  for (const double value : sum) y.push_back(value / total);
}

OpCase attention_case(Index length, float dropout, Index group = 1) {
  const kernels::Attention shape{length, heads, head_width, scale, group};
  OpCase test{{activation({length, shape.packed_width()})}, [=](Graph& graph, const Ids& in) {
                return ops::attention(graph, in[0], shape, dropout);
              }};
  if (dropout == 0)
    test.reference = [=](const OperandValues& in) {
      Values y;
      for (Index row = 0; row < samples * length; ++row)
        for (Index head = 0; head < heads; ++head)
          attend(shape, &in[0][row / length * length * shape.packed_width()], head, row % length,
                 y);
      return y;
    };
  return test;
}

TEST(Op, Attention) {
  for (const Index length : {1, 64, 129, 205}) check(attention_case(length, 0));
}

TEST(Op, AttentionWithSharedKeys) {
  for (const Index group : {2, 4}) check(attention_case(70, 0, group));
  check_on(attention_case(401, 0, 2), {2, kernels::supported_isas().back()});
}

TEST(Op, CachedAttentionEqualsTheWholeSequencesInAnyPieces) {
  const kernels::Attention shape{200, heads, head_width, scale, 2};
  const Cpu cpu{.threads = 3};
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const Values values = normal_values(shape.length * shape.packed_width(), random);
  const std::vector<float> qkv(values.begin(), values.end());
  std::vector<float> cache(shape.length * 2 * shape.key_width());
  std::vector<float> y(shape.length * width);
  const Bytes per_thread = kernels::attention_thread_scratch(shape);
  const Arena thread_scratch(cpu.threads * per_thread);
  for (Index first = 0; const Index count : {3, 1, 130, 1, 65}) {
    kernels::attend_cached(cpu, shape, first, count, &qkv[first * shape.packed_width()],
                           cache.data(), &y[first * width],
                           kernels::Scratch({}, thread_scratch.bytes().data(), per_thread));
    first += count;
  }
  Values expected;
  for (Index row = 0; row < shape.length; ++row)
    for (Index head = 0; head < heads; ++head) attend(shape, values.data(), head, row, expected);
  expect_close({y.begin(), y.end()}, expected);
}

TEST(Op, AttentionWithDropout) {
  constexpr Index length = 70;
  check(attention_case(length, 0.3F));
  check_on(attention_case(301, 0.3F), {2, kernels::supported_isas().back()});

  // With all values 1, an output is the weight that survived: 1 on average, and not always.
  const Values y =
      OpRig(attention_case(length, 0.3F), Cpu{})
          .run({Values(samples * length * 3 * width, 1)}, Values(samples * length * width));
  EXPECT_NEAR(std::reduce(y.begin(), y.end()) / static_cast<double>(y.size()), 1, 0.03);
  EXPECT_LT(std::ranges::min(y), 0.7);
}

TEST(Op, AttentionHoldsNoWholeScoreMatrix) {
  const kernels::Attention shape{.length = 1024, .heads = 12, .head_width = 64};
  EXPECT_LT(kernels::attention_gradient_thread_scratch(shape),
            shape.length * shape.length * size_of(DType::F32) / 4);
}

}  // namespace
}  // namespace snug
