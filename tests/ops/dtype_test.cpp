#include <array>
#include <bit>
#include <limits>
#include <set>
#include <span>

#include "expect_error.hpp"
#include "harness.hpp"

namespace snug {
namespace {

/// The values that `dtype` holds in place of these.
std::vector<float> stored_as(DType dtype, std::vector<float> values) {
  const Arena space(bytes_of(dtype, std::ssize(values)));
  const TensorView view{space.bytes().data(), {std::ssize(values)}, dtype};
  encode(values, view, 0);
  // In two runs, of which the second starts anywhere.
  const std::size_t cut = values.size() / 3;
  decode(view, 0, std::span(values).first(cut));
  decode(view, static_cast<Index>(cut), std::span(values).subspan(cut));
  return values;
}

TEST(DType, EachHoldsSmallIntegers) {
  std::vector<float> values(128);
  std::iota(values.begin(), values.end(), -64.0F);
  for (const DType dtype : {DType::F32, DType::I32, DType::I64, DType::BF16})
    EXPECT_EQ(stored_as(dtype, values), values) << traits_of(dtype).name;
}

TEST(DType, Bf16RoundsToTheNearestAndTiesToEven) {
  using Limits = std::numeric_limits<float>;
  EXPECT_EQ(stored_as(DType::BF16, {257, 259, 257.5F, -257.5F, Limits::infinity()}),
            std::vector<float>({256, 260, 258, -258, Limits::infinity()}));
  EXPECT_TRUE(std::isnan(stored_as(DType::BF16, {std::bit_cast<float>(0x7FFFFFFF)})[0]));
}

/// The `frozen` operands give the same bits in BF16 as the same values do in F32.
void expect_same_when_narrow(const OpCase& test, const std::set<std::string>& frozen) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  OperandValues operands;
  for (const Operand& operand : test.operands)
    operands.push_back(stored_in(DType::BF16, values_for(operand, random)));
  for (const Isa isa : kernels::supported_isas())
    for (const int threads : {1, 3}) {
      OpRig wide(test, {threads, isa}, true, frozen);
      OpRig narrow(test, {threads, isa}, true, frozen, DType::BF16);
      for (const TensorId id : narrow.graph().persistent_tensors())
        EXPECT_EQ(narrow.graph().type(id).dtype, DType::BF16);
      const Values seed = normal_values(wide.output_size(), random);
      EXPECT_TRUE(narrow.run(operands, seed) == wide.run(operands, seed));
      EXPECT_TRUE(narrow.gradient(0) == wide.gradient(0));
    }
}

TEST(NarrowWeights, ChangeNoBitOfAProductOfAnyShape) {
  const auto build = [](Graph& graph, const Ids& in) {
    return ops::activation(graph, ops::linear(graph, in[0], in[1], {}), kernels::Activation::Relu);
  };
  for (const auto [in, out] :
       std::array<std::array<Index, 2>, 4>{{{1, 1}, {7, 33}, {801, 70}, {21, 811}}})
    expect_same_when_narrow({{activation({3, in}), weight({out, in})}, build}, {"1"});
}

TEST(NarrowWeights, ChangeNoBitOfEmbeddingsOrOfATiledLoss) {
  const auto build = [](Graph& graph, const Ids& in) {
    const std::array table{in[2], in[3]};
    const TensorId tokens = ops::embedding(graph, in[1], table);
    const TensorId x =
        ops::add_positions(graph, ops::add(graph, in[0], tokens), in[4], ops::Samples::Sequences);
    return ops::projected_cross_entropy(graph, x, table, in[1], ops::Logits::Recomputed);
  };
  expect_same_when_narrow({.operands = {activation({4, 1030}), data_of({4}, 50), weight({31, 1030}),
                                        weight({19, 1030}), weight({6, 1030})},
                           .build = build,
                           .is_loss = true},
                          {"2", "3", "4"});
}

TEST(NarrowWeights, LeaveAWeightThatAnOpHasNoKernelFor) {
  Graph graph({});
  const TensorId scale = graph.parameter("scale", {4}, {});
  const TensorId matrix = graph.parameter("matrix", {4, 4}, {});
  ops::linear(graph, ops::rms_norm(graph, graph.input("x", {{4}}), scale, 1), matrix, {});
  passes::narrow_weights(graph, {"scale", "matrix"}, DType::BF16);
  EXPECT_EQ(graph.type(scale).dtype, DType::F32);
  EXPECT_EQ(graph.type(matrix).dtype, DType::BF16);

  graph.tensor(scale).type.dtype = DType::BF16;
  EXPECT_ERROR(lower(graph, 1, false), "\"rms_norm\" has no kernel from (F32, BF16) to (F32)");
}

}  // namespace
}  // namespace snug
