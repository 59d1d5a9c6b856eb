// Each op that takes BF16 stands between two products, so that it gets some. It must stay
// near float32, forward and backward, in every arithmetic.
#include <array>
#include <span>

#include "harness.hpp"

namespace snug {
namespace {

using kernels::Activation;
using Middle = std::function<TensorId(Graph&, TensorId, const Ids&)>;

constexpr Index outer = 24;

/// `more` are the operands from the fourth on.
OpCase between_products(Index length, Index in, Index out, const Middle& middle,
                        const std::vector<Operand>& more = {}) {
  OpCase test{{activation({length, outer}), weight({in, outer}), weight({outer, out})},
              [=](Graph& graph, const Ids& ids) {
                const TensorId x = ops::scale(graph, ops::linear(graph, ids[0], ids[1], {}), 0.2F);
                return ops::linear(graph, middle(graph, x, ids), ids[2], {});
              }};
  test.operands.insert(test.operands.end(), more.begin(), more.end());
  return test;
}

double distance(const Values& actual, const Values& expected) {
  Values error = actual;
  for (std::size_t i = 0; i < error.size(); ++i) error[i] -= expected[i];
  return std::sqrt(dot(error, error) / dot(expected, expected));
}

OpId op_named(const Graph& graph, const std::string& name) {
  for (const OpId id : graph.nodes().ids())
    if (graph.nodes()[id].name == name) return id;
  throw Error("no op is named " + name);
}

/// The op of that name must read or write BF16.
void expect_near_float32(const OpCase& test, const std::string& name) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  OperandValues operands;
  for (const Operand& operand : test.operands) operands.push_back(values_for(operand, random));
  const Isa isa = kernels::supported_isas().back();
  OpRig exact(test, {2, isa});
  const Values seed = normal_values(exact.output_size(), random);
  const Values expected = exact.run(operands, seed);
  for (const Arithmetic arithmetic : bf16_arithmetics()) {
    SCOPED_TRACE(testing::Message() << name << " in " << static_cast<int>(arithmetic));
    OpRig rig(test, {3, isa, arithmetic});
    const std::vector views = rig.graph().views(op_named(rig.graph(), "op/" + name), 1);
    EXPECT_GT(std::ranges::count(views, DType::BF16, &TensorView::dtype), 0);
    const double error = distance(rig.run(operands, seed), expected);
    EXPECT_LT(error, 0.01);
    EXPECT_GT(error, 1e-5);
    for (std::size_t i = 0; i < operands.size(); ++i)
      if (test.operands[i].role != Operand::Role::Data) {
        EXPECT_LT(distance(rig.gradient(i), exact.gradient(i)), 0.015) << "operand " << i;
      }
  }
}

TEST(Bf16, PointwiseOps) {
  constexpr Index width = 1100;  // more than one run
  const auto check = [](const std::string& name, const Middle& middle) {
    expect_near_float32(between_products(3, width, width, middle), name);
  };
  check("gelu", [](Graph& graph, TensorId x, const Ids&) {
    return ops::activation(graph, x, Activation::GeluTanh);
  });
  check("tanh", [](Graph& graph, TensorId x, const Ids&) {
    return ops::multiply(graph, x, ops::activation(graph, x, Activation::Tanh));
  });
  check("dropout",
        [](Graph& graph, TensorId x, const Ids&) { return ops::dropout(graph, x, 0.3F); });
  check("gated_activation", [](Graph& graph, TensorId x, const Ids&) {
    return ops::gated_activation(graph, x, ops::scale(graph, x, 2), Activation::Silu);
  });
  expect_near_float32(between_products(3, 2 * width, width,
                                       [](Graph& graph, TensorId x, const Ids&) {
                                         return ops::gated_activation(graph, x, Activation::Silu);
                                       }),
                      "gated_activation");
}

TEST(Bf16, ALinearLayerWithABiasAndAnEpilogue) {
  const auto residual = [](Graph& graph, TensorId x, const Ids& ids) {
    return ops::add(graph, ops::linear(graph, x, ids[3], ids[4]), x);
  };
  expect_near_float32(between_products(13, 70, 70, residual, {weight({70, 70}), weight({70})}),
                      "linear+add");
}

TEST(Bf16, NormsRotationAndConcatenation) {
  const auto norm = [](Graph& graph, TensorId x, const Ids& ids) {
    return ops::layer_norm(graph, x, {ids[3], ids[4]});
  };
  expect_near_float32(between_products(3, 37, 37, norm, {weight({37}), weight({37})}),
                      "layer_norm");
  const auto heads = [](Graph& graph, TensorId x, const Ids& ids) {
    x = ops::concat(graph, {ops::rms_norm(graph, x, ids[3], 1e-5F), x}, 1);
    return ops::rotate(graph, x, 3, {10, {1, 0.1F, 0.01F}}, ops::Samples::Sequences);
  };
  for (const char* name : {"rms_norm", "concat", "rotate"})
    expect_near_float32(between_products(4, 20, 40, heads, {weight({10})}), name);
}

TEST(Bf16, Attention) {
  struct Case {
    kernels::Attention shape;
    float dropout;
  };
  // Lengths and windows at the edges of tiles and blocks, and heads that are whole tiles or not.
  const std::array<Case, 5> cases{{{{2, 2, 5, 0.4F}, 0},
                                   {{64, 2, 32, 0.17F}, 0},
                                   {{205, 2, 7, 0.37F, 2}, 0.3F},
                                   {{401, 1, 34, 0.17F, 1, 97}, 0},
                                   {{416, 1, 6, 0.4F, 1, 32}, 0}}};
  for (const auto& [shape, dropout] : cases)
    expect_near_float32(between_products(shape.length, shape.packed_width(), shape.width(),
                                         [=](Graph& graph, TensorId x, const Ids&) {
                                           return ops::attention(graph, x, shape, dropout);
                                         }),
                        "attention");
}

TEST(Bf16, TheTiledLoss) {
  for (const ops::Logits logits : {ops::Logits::Recomputed, ops::Logits::Kept}) {
    const auto build = [=](Graph& graph, const Ids& in) {
      return ops::projected_cross_entropy(graph, ops::scale(graph, in[0], 0.2F),
                                          std::span(in).last(2), in[1], logits);
    };
    expect_near_float32(
        {.operands = {activation({9, 33}), data_of({9}, 90), weight({64, 33}), weight({26, 33})},
         .build = build,
         .is_loss = true},
        "tile_logits");
  }
}

TEST(Bf16, RoundsWhatIsKeptOrMultipliedButNoResidualStream) {
  Graph graph({.arithmetic = Arithmetic::Bf16Widened});
  const TensorId matrix = graph.parameter("matrix", {4, 4}, {});
  const TensorId scales = graph.parameter("scales", {4}, {});
  const TensorId x = graph.input("x", {{4}});
  const TensorId kept = ops::linear(graph, x, matrix, {});
  const TensorId multiplied = ops::activation(graph, kept, Activation::Gelu);
  const TensorId passing = ops::linear(graph, multiplied, matrix, {});
  const TensorId stream = ops::add(graph, passing, x);
  const TensorId last = ops::linear(graph, ops::rms_norm(graph, stream, scales, 1), matrix, {});
  differentiate(graph, ops::discrepancy(graph, last, x, ops::Discrepancy::SquaredError));
  passes::narrow_activations(graph);
  for (const TensorId id : {kept, multiplied}) EXPECT_EQ(graph.type(id).dtype, DType::BF16);
  for (const TensorId id : {x, matrix, passing, stream, last})
    EXPECT_EQ(graph.type(id).dtype, DType::F32);
}

TEST(Bf16, ACertainTargetLeavesNoGradient) {
  const auto build = [](Graph& graph, const Ids& in) {
    return ops::projected_cross_entropy(graph, in[0], std::span(in).last(2), in[1],
                                        ops::Logits::Recomputed);
  };
  OpRig rig({.operands = {activation({1, 1}), data_of({1}, 2), weight({1, 1}), weight({1, 1})},
             .build = build,
             .is_loss = true},
            {.arithmetic = Arithmetic::Bf16Widened});
  rig.run({Values(samples, 100), Values(samples, 0), {1.001}, {-1}}, {});
  EXPECT_EQ(rig.gradient(0), Values(samples, 0));
}

}  // namespace
}  // namespace snug
