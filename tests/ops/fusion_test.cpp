#include <gmock/gmock.h>

#include "harness.hpp"

namespace snug {
namespace {

using kernels::Activation;
using testing::Contains;
using testing::ElementsAre;
using testing::EndsWith;
using testing::IsEmpty;

TensorId relu(Graph& graph, TensorId x) { return ops::activation(graph, x, Activation::Relu); }

/// Checks that fusion changes no bit, and returns the names of the ops that took others in.
std::vector<std::string> fused_ops(const OpCase& test) {
  std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
  OperandValues operands;
  for (const Operand& operand : test.operands) operands.push_back(values_for(operand, random));
  std::vector<std::string> names;
  for (const int threads : {1, 3}) {
    const Cpu cpu{threads, kernels::supported_isas().back()};
    OpRig plain(test, cpu, false);
    OpRig fused(test, cpu);
    const Values seed = normal_values(plain.output_size(), random);
    EXPECT_TRUE(fused.run(operands, seed) == plain.run(operands, seed));
    for (std::size_t i = 0; i < operands.size(); ++i)
      EXPECT_TRUE(fused.gradient(i) == plain.gradient(i)) << "operand " << i;
    names.clear();
    for (const OpId id : fused.graph().nodes().ids())
      if (const std::string& name = fused.graph().nodes()[id].name;
          name.find('+') != std::string::npos)
        names.push_back(name);
  }
  return names;
}

TEST(Fusion, AResidualMlp) {
  const auto build = [](Graph& graph, const Ids& in) {
    const TensorId normed = ops::rms_norm(graph, in[0], in[3], 1e-5F);
    const TensorId hidden =
        ops::activation(graph, ops::linear(graph, normed, in[1], {}), Activation::GeluTanh);
    return ops::add(graph, in[0], ops::linear(graph, hidden, in[2], in[3]));
  };
  EXPECT_THAT(
      fused_ops(
          {{activation({21, 203}), weight({801, 203}), weight({203, 801}), weight({203})}, build}),
      ElementsAre("op/linear+add", "op/linear_input_gradient+gelu_gradient",
                  "op/rms_norm_gradient+add"));
}

TEST(Fusion, AResidualBlockOfEitherConvolution) {
  const auto build = [](Graph& graph, const Ids& in) {
    const ops::Slides slides{{3, 1, 1}, {3, 1, 1}};
    const TensorId x = relu(graph, ops::conv2d(graph, in[0], in[1], in[2], slides, 1));
    const TensorId y =
        ops::group_norm(graph, ops::conv2d(graph, x, in[1], {}, slides, 1), 1, {in[2], in[2]});
    return relu(graph, ops::add(graph, y, in[0]));
  };
  for (const Index channels : {5, 17})
    EXPECT_THAT(
        fused_ops({{activation({15, 13, channels}), weight({channels, channels, 3, 3}),
                    weight({channels})},
                   build}),
        ElementsAre("op/conv2d+relu", "op/group_norm+add+relu",
                    "op/conv2d_input_gradient+relu_gradient", "op/conv2d_input_gradient+add"));
}

TEST(Fusion, AnOpThatWorksInPlaceSparesWhatItsEpilogueReads) {
  const auto build = [](Graph& graph, const Ids& in) {
    const TensorId x = ops::scale(graph, in[0], 2);
    return ops::add(graph, ops::add(graph, x, in[1]), x);
  };
  EXPECT_THAT(fused_ops({{activation({9001}), activation({9001})}, build}), Contains("op/add+add"));
}

TEST(Fusion, ALongChainIsCutIntoSeveralOps) {
  const auto build = [](Graph& graph, const Ids& in) {
    TensorId x = in[0];
    for (int i = 0; i < 7; ++i) x = ops::add(graph, x, in[1]);
    return x;
  };
  EXPECT_THAT(fused_ops({{activation({9001}), activation({9001})}, build}),
              Contains(EndsWith("/add+add+add+add+add")));
}

TEST(Fusion, StopsAtALayerAndAtAValueThatIsReadAgain) {
  const auto across_layers = [](Graph& graph, const Ids& in) {
    const TensorId x = ops::linear(graph, in[0], in[1], {});
    graph.begin_layer("next", "relu");
    return relu(graph, x);
  };
  const auto read_again = [](Graph& graph, const Ids& in) {
    return ops::activation(graph, ops::linear(graph, in[0], in[1], {}), Activation::Silu);
  };
  EXPECT_THAT(fused_ops({{activation({9}), weight({9, 9})}, across_layers}), IsEmpty());
  EXPECT_THAT(fused_ops({{activation({9}), weight({9, 9})}, read_again}), IsEmpty());
}

}  // namespace
}  // namespace snug
