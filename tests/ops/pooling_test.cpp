// What turns a sequence or an image into one vector, and the loss that compares such vectors.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>
#include <vector>

#include "harness.hpp"

namespace snug {
namespace {

constexpr Index length = 9;
constexpr Index width = 21;

TEST(Op, PoolingTokensLeavesOutPadding) {
  using enum ops::TokenPooling;
  const std::vector<Index> lengths{9, 1, 4, 8, 2};
  for (const ops::TokenPooling kind : {First, Last, Mean})
    check(
        {.operands = {activation({length, width})},
         .build = [=](Graph& graph, const Ids& in) { return ops::pool_tokens(graph, in[0], kind); },
         .reference =
             [=](const OperandValues& in) {
               Values y(samples * width);
               for (Index i = 0; i < std::ssize(in[0]); ++i) {
                 const Index sample = i / (length * width);
                 const Index token = i / width % length;
                 const Index own = lengths[sample];
                 if (kind == Mean ? token < own : token == (kind == First ? 0 : own - 1))
                   y[sample * width + i % width] +=
                       in[0][i] / static_cast<double>(kind == Mean ? own : 1);
               }
               return y;
             },
         .lengths = lengths});
}

TEST(Op, Normalize) {
  check({{activation({width})},
         [](Graph& graph, const Ids& in) { return ops::normalize(graph, in[0]); },
         [](const OperandValues& in) {
           Values y = in[0];
           for (Index i = 0; i < std::ssize(y); ++i) {
             const double* x = &in[0][i / width * width];
             y[i] /= std::sqrt(std::inner_product(x, x + width, x, 0.0));
           }
           return y;
         }});
}

TEST(Op, ClassToken) {
  check({{activation({2, 3, width}), weight({1, 1, width})},
         [](Graph& graph, const Ids& in) { return ops::with_class_token(graph, in[0], in[1]); },
         [](const OperandValues& in) {
           Values y;
           for (auto x = in[0].begin(); x != in[0].end(); x += 6 * width) {
             y.insert(y.end(), in[1].begin(), in[1].end());
             y.insert(y.end(), x, x + 6 * width);
           }
           return y;
         }});
}

double contrastive_loss(const kernels::Contrast& batch, const Values& vectors) {
  const auto logit = [&](Index row, Index text) {
    const double* anchor = &vectors[row * batch.texts * width];
    return 20 * std::inner_product(anchor, anchor + width, &vectors[text * width], 0.0);
  };
  double loss = 0;
  for (Index row = 0; row < batch.rows; ++row) {
    double sum = 0;
    for (Index text = 0; text < batch.rows * batch.texts; ++text)
      if (text % batch.texts > 0) sum += std::exp(logit(row, text));
    loss += std::log(sum) - logit(row, row * batch.texts + 1);
  }
  return loss;
}

TEST(ContrastiveLoss, HasTheGradientOfItsFormulaOnAnyThreads) {
  for (const kernels::Contrast batch :
       {kernels::Contrast{1, 3, width}, {7, 2, width}, {200, 3, width}}) {
    std::mt19937 random(batch.rows);
    Values vectors = normal_values(batch.rows * batch.texts * width, random);
    for (double& value : vectors) value = static_cast<float>(value / std::sqrt(width));
    const auto differentiate = [&](int threads) {
      const Cpu cpu{threads, kernels::supported_isas().back()};
      const std::vector<float> floats(vectors.begin(), vectors.end());
      std::vector<float> gradients(floats.size(), NAN);
      const Arena scratch(kernels::contrastive_scratch(cpu, batch));
      const double loss = kernels::contrastive_loss(cpu, batch, floats.data(), gradients.data(),
                                                    kernels::Scratch(scratch.bytes()))
                              .loss;
      EXPECT_NEAR(loss, contrastive_loss(batch, vectors), 1e-5 * (1 + loss));
      return Values(gradients.begin(), gradients.end());
    };
    const Values gradient = differentiate(1);
    EXPECT_EQ(gradient, differentiate(3));
    const Values direction = normal_values(std::ssize(vectors), random);
    const auto loss_of = [&](const OperandValues& in) {
      return Values{contrastive_loss(batch, in[0])};
    };
    EXPECT_NEAR(dot(gradient, direction), slope_along(loss_of, {vectors}, {1}, 0, direction, 1e-6),
                1e-4 * (1 + std::sqrt(dot(gradient, gradient))));
  }
}

}  // namespace
}  // namespace snug
