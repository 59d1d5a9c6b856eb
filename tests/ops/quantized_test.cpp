// The quantised dtypes, and the ops that read them. matmul_test.cpp has the product itself.
#include <array>
#include <limits>
#include <set>
#include <span>

#include "harness.hpp"

namespace snug {
namespace {

constexpr std::array quantized_dtypes{DType::Q8, DType::Q4};

double relative_error(DType dtype, const Values& values) {
  Values errors = stored_in(dtype, values);
  for (std::size_t i = 0; i < errors.size(); ++i) errors[i] -= values[i];
  return std::sqrt(dot(errors, errors) / dot(values, values));
}

TEST(Quantized, ABlockTakesItsBitsAndAFewBytes) {
  EXPECT_EQ(bytes_of(DType::Q8, 64), 64 + 2 * 2);
  EXPECT_EQ(bytes_of(DType::Q4, 65), 3 * (16 + 3));
}

// Sixteen even levels from the extreme value give 0.086.
TEST(Quantized, NormalValuesOfAnySizeKeepTheirAccuracy) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (const double size : {1e-25, 0.02, 1e30}) {
    Values values = normal_values(32'000, random);
    for (double& value : values) value *= size;
    EXPECT_LT(relative_error(DType::Q8, values), 0.0056);
    EXPECT_LT(relative_error(DType::Q4, values), 0.069);
  }
}

TEST(Quantized, ZerosStayAndAnOutlierSpoilsOnlyItsOwnBlock) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  for (const DType dtype : quantized_dtypes) {
    Values values = normal_values(32 + 32 + 7, random);
    const Values before = stored_in(dtype, values);
    std::fill_n(values.begin(), 32, 0);
    EXPECT_EQ(stored_in(dtype, values)[5], 0);
    values[5] = -1000;
    const Values after = stored_in(dtype, values);
    for (int i = 0; i < 32; ++i) EXPECT_NEAR(after[i], values[i], 5);
    EXPECT_TRUE(std::equal(after.begin() + 32, after.end(), before.begin() + 32));
    EXPECT_EQ(stored_in(dtype, {std::numeric_limits<float>::denorm_min()}), Values{0});
  }
}

TEST(Quantized, ValuesFarFromZeroKeepTheirMean) {
  for (const DType dtype : quantized_dtypes)
    for (const double value : {-3.3, 1e-20, 0.7, 1e35})
      EXPECT_LT(relative_error(dtype, Values(32, value)), 0.005) << value;
}

TEST(Quantized, AnImportantColumnIsSparedMostOfItsError) {
  constexpr Index width = 45;
  constexpr Index important = 7;
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const Values values = normal_values(400 * width, random);
  std::vector<float> floats(values.begin(), values.end());
  std::vector<float> importance(width, 1);
  importance[important] = most_importance;
  std::vector<std::byte> bytes(bytes_of(DType::Q4, std::ssize(floats)));
  const std::span all(floats);
  encode_weighted_q4(all.first(64), importance, 0, bytes.data());
  encode_weighted_q4(all.subspan(64), importance, 64 % width, &bytes[bytes_of(DType::Q4, 64)]);
  traits_of(DType::Q4).decode(bytes.data(), 0, floats);
  Values errors(width);
  for (std::size_t i = 0; i < values.size(); ++i)
    errors[i % width] += std::pow(floats[i] - values[i], 2) / 400;
  EXPECT_LT(std::sqrt(errors[important]), 0.01);
  EXPECT_LT(std::sqrt(std::ranges::max(errors)), 0.085);
}

TEST(Quantized, PiecesGiveTheValuesOfTheWhole) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  const Values values = normal_values(201, random);
  for (const DType dtype : quantized_dtypes) {
    std::vector<float> floats(values.begin(), values.end());
    std::vector<std::byte> bytes(bytes_of(dtype, 201));
    const TensorView view{bytes.data(), {201}, dtype};
    encode(std::span(floats).subspan(96), view, 96);
    encode(std::span(floats).first(96), view, 0);
    decode(view, 0, std::span(floats).first(45));
    decode(view, 45, std::span(floats).subspan(45));
    EXPECT_EQ(Values(floats.begin(), floats.end()), stored_in(dtype, values));
  }
}

void expect_same_as_decoded(const OpCase& test, const std::set<std::string>& frozen, DType dtype,
                            const Cpu& cpu) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  OperandValues operands;
  OperandValues decoded;
  for (const Operand& operand : test.operands) {
    const Values& values = operands.emplace_back(values_for(operand, random));
    decoded.push_back(operand.role == Operand::Role::Weight ? stored_in(dtype, values) : values);
  }
  OpRig wide(test, cpu, true, frozen);
  OpRig quantized(test, cpu, true, frozen, dtype);
  for (const TensorId id : quantized.graph().persistent_tensors())
    EXPECT_EQ(quantized.graph().type(id).dtype, dtype);
  const Values seed = normal_values(wide.output_size(), random);
  EXPECT_TRUE(quantized.run(operands, seed) == wide.run(decoded, seed));
  EXPECT_TRUE(quantized.gradient(0) == wide.gradient(0));
}

TEST(QuantizedWeights, EmbeddingsAndATiledLossGiveTheBitsOfTheDecodedValues) {
  const auto build = [](Graph& graph, const Ids& in) {
    const std::array table{in[2], in[3]};
    const TensorId tokens = ops::embedding(graph, in[1], table);
    const TensorId x =
        ops::add_positions(graph, ops::add(graph, in[0], tokens), in[4], ops::Samples::Sequences);
    return ops::projected_cross_entropy(graph, x, table, in[1], ops::Logits::Recomputed);
  };
  const OpCase test{.operands = {activation({4, 1030}), data_of({4}, 50), weight({31, 1030}),
                                 weight({19, 1030}), weight({6, 1030})},
                    .build = build,
                    .is_loss = true};
  for (const DType dtype : quantized_dtypes)
    for (const Arithmetic arithmetic : {Arithmetic::Float32, kernels::best_bf16()})
      expect_same_as_decoded(test, {"2", "3", "4"}, dtype,
                             {3, kernels::supported_isas().back(), arithmetic});
}

TEST(QuantizedWeights, OnlyFrozenMatricesOfLinearLayersGetFourBits) {
  Graph graph({});
  const std::vector<TensorId> table = graph.tiled_parameter("table", {6, 4}, {}, 4);
  const TensorId positions = graph.parameter("positions", {3, 4}, {});
  const TensorId scale = graph.parameter("scale", {4}, {});
  const TensorId frozen = graph.parameter("frozen", {4, 4}, {});
  const TensorId trained = graph.parameter("trained", {4, 4}, {});
  TensorId x = ops::embedding(graph, graph.input("tokens", {{3}, DType::I32}), table);
  x = ops::rms_norm(graph, ops::add_positions(graph, x, positions, ops::Samples::Sequences), scale,
                    1);
  ops::projection(graph, ops::linear(graph, ops::linear(graph, x, frozen, {}), trained, {}), table,
                  {});
  graph.tensor(scale).trainable = false;
  EXPECT_TRUE(passes::quantizable_weights(graph).empty());

  for (const TensorId id : graph.persistent_tensors()) graph.tensor(id).trainable = id == trained;
  passes::quantize_weights(graph, passes::quantizable_weights(graph), DType::Q4);
  EXPECT_EQ(graph.type(frozen).dtype, DType::Q4);
  for (const TensorId id : {table[0], table[1], positions})
    EXPECT_EQ(graph.type(id).dtype, DType::Q8);
  for (const TensorId id : {scale, trained}) EXPECT_EQ(graph.type(id).dtype, DType::F32);
}

}  // namespace
}  // namespace snug
