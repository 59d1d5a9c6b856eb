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

TEST(Op, ATableThatIsTheEmbeddingAndTheHead) {
  constexpr Index length = 3;  // so that some samples have no token in some tiles
  const std::vector operands{data_of({length}, 11), data_of({length}, 11), weight({4, 5}),
                             weight({4, 5}), weight({3, 5})};
  const auto embedded = [](Graph& graph, const Ids& in) {
    return ops::scale(graph, ops::embedding(graph, in[0], std::span(in).last(3)), 0.2F);
  };
  check({operands, [&](Graph& graph, const Ids& in) {
           return ops::projection(graph, embedded(graph, in), std::span(in).last(3));
         }});
  for (const ops::Logits logits : {ops::Logits::Recomputed, ops::Logits::Kept})
    check({.operands = operands,
           .build =
               [&](Graph& graph, const Ids& in) {
                 return ops::projected_cross_entropy(graph, embedded(graph, in),
                                                     std::span(in).last(3), in[1], logits);
               },
           .is_loss = true});
}

constexpr Index tile_rows = 150;

OpCase cross_entropy_case(Index length, Index width, std::optional<float> cap,
                          ops::Logits logits = ops::Logits::Recomputed) {
  static constexpr Index rows = tile_rows;
  static constexpr Index classes = 2 * rows + 7;
  return {{activation({length, width}), data_of({length}, classes), weight({rows, width}),
           weight({rows, width}), weight({7, width})},
          [=](Graph& graph, const Ids& in) {
            return ops::projected_cross_entropy(graph, in[0], std::span(in).last(3), in[1], logits,
                                                cap);
          },
          [=](const OperandValues& in) {
            Values losses;
            for (Index i = 0; i < samples * length; ++i) {
              const auto logit = [&](Index token) {
                const double* row = table_row(in, 2, rows, width, token);
                const double plain = std::inner_product(row, row + width, &in[0][i * width], 0.0);
                return cap ? *cap * std::tanh(plain / *cap) : plain;
              };
              double sum = 0;
              for (Index token = 0; token < classes; ++token) sum += std::exp(logit(token));
              losses.push_back(std::log(sum) - logit(static_cast<Index>(in[1][i])));
            }
            return losses;
          },
          true};
}

TEST(Op, ProjectedCrossEntropyUnderASoftCap) { check(cross_entropy_case(37, 6, 2.5F)); }

TEST(Op, ProjectedCrossEntropyThatKeepsItsLogits) {
  for (const std::optional<float> cap : {std::optional<float>(), {2.5F}})
    check(cross_entropy_case(37, 6, cap, ops::Logits::Kept));
}

TEST(Op, ProjectedCrossEntropyCountsALongTailOfUnlikelyTokens) {
  constexpr Index tiles = 40;
  constexpr Index rows = 256;
  OpCase test{{activation({1, 1}), data_of({1}, tiles * rows)},
              [](Graph& graph, const Ids& in) {
                return ops::projected_cross_entropy(graph, in[0], std::span(in).subspan(2), in[1],
                                                    ops::Logits::Recomputed);
              },
              {},
              true};
  test.operands.resize(2 + tiles, weight({rows, 1}));
  // The last tile comes first, and starts with the target. Each other token is e^-18 as likely.
  OperandValues operands{Values(samples, 1), Values(samples, (tiles - 1) * rows)};
  operands.resize(2 + tiles, Values(rows, 18));
  operands.back()[0] = 36;
  OpRig rig(test, {});
  rig.run(operands, {});
  const double tail = tiles * rows * std::exp(-18.0);
  EXPECT_NEAR(rig.gradient(0)[0], -18 * tail, 0.1 * 18 * tail);
}

TEST(Op, ProjectedCrossEntropy) {
  constexpr Index length = 37;
  constexpr Index width = 6;
  constexpr Index rows = tile_rows;
  const OpCase test = cross_entropy_case(length, width, {});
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

OpCase rms_norm_case(Index heads, float offset) {
  static constexpr Index width = 37;
  return {{activation({50, heads * width}), weight({width})},
          [=](Graph& graph, const Ids& in) {
            return ops::rms_norm(graph, in[0], in[1], 0.25F, offset);
          },
          [=](const OperandValues& in) {
            Values y;
            for (auto row = in[0].begin(); row != in[0].end(); row += width) {
              const double squares = std::inner_product(row, row + width, row, 0.0);
              for (Index c = 0; c < width; ++c)
                y.push_back(row[c] / std::sqrt(squares / width + 0.25) * (offset + in[1][c]));
            }
            return y;
          }};
}

TEST(Op, RmsNorm) { check(rms_norm_case(1, 0)); }

TEST(Op, RmsNormOfEachHeadWithAnOffset) { check(rms_norm_case(3, 1)); }

TEST(Op, GatedActivationOfTwoTensors) {
  const Shape shape{3, 1100};  // a row is more than one run
  check({{activation(shape), activation(shape)},
         [](Graph& graph, const Ids& in) {
           return ops::gated_activation(graph, in[0], in[1], kernels::Activation::Silu);
         },
         [](const OperandValues& in) {
           Values y = in[1];
           for (std::size_t i = 0; i < y.size(); ++i) y[i] *= in[0][i] / (1 + std::exp(-in[0][i]));
           return y;
         }});
}

TEST(Op, GatedActivation) {
  static constexpr Index half = 37;
  // The gradient of the first reads its input, and that of the second its output.
  for (const auto kind : {kernels::Activation::Silu, kernels::Activation::Sigmoid})
    check({{activation({50, 2 * half})},
           [=](Graph& graph, const Ids& in) { return ops::gated_activation(graph, in[0], kind); },
           [=](const OperandValues& in) {
             Values y;
             for (auto row = in[0].begin(); row != in[0].end(); row += 2 * half)
               for (Index c = 0; c < half; ++c)
                 y.push_back((kind == kernels::Activation::Silu ? row[c] : 1) /
                             (1 + std::exp(-row[c])) * row[half + c]);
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

/// Two heads turn by those `frequencies`, and a third does not.
OpCase rotation_case(Index length, const ops::Rotation& rotation, const Values& frequencies) {
  const Index width = 3 * rotation.head_width;
  return {{activation({length, width})},
          [=](Graph& graph, const Ids& in) {
            return ops::rotate(graph, in[0], 2, rotation, ops::Samples::Sequences);
          },
          [=](const OperandValues& in) {
            Values y = in[0];
            for (Index row = 0; row < samples * length; ++row)
              for (const Index c : {0, 1, 2, 3}) {
                const Index at = row * width + c / 2 * rotation.head_width + c % 2;
                const double angle = static_cast<double>(row % length) * frequencies[c % 2];
                const auto turned =
                    std::complex(y[at], y[at + 2]) * std::polar<double>(rotation.gain, angle);
                y[at] = turned.real();
                y[at + 2] = turned.imag();
              }
            return y;
          }};
}

TEST(Op, Rotate) { check(rotation_case(400, {4, {0.5F, 0.125F}}, {0.5, 0.125})); }

TEST(Op, RotatePartOfAHeadByTheFrequenciesForTheLength) {
  const ops::Rotation rotation{6, {0.5F, 0.125F}, 1.25F, 30, {0.25F, 0.0625F}};
  check(rotation_case(30, rotation, {0.5, 0.125}));
  check(rotation_case(31, rotation, {0.25, 0.0625}));
}

}  // namespace
}  // namespace snug
