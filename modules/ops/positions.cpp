module;
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

kernels::Sequences sequences_of(const Call& call, Samples samples) {
  const TensorView& x = call.inputs[0];
  if (samples == Samples::Sequences) return {rows_of(x), x.shape[-1], x.shape[-2]};
  return {rows_of(x), x.shape[-1], rows_of(x), call.context.first_sample};
}

struct PositionGradient {
  static OpTraits traits() { return {.name = "position_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  static void run(const Call& call) {
    const TensorView& dy = call.inputs[0];
    const kernels::TableTile table{0, call.outputs[0].shape[0], dy.shape[-1]};
    kernels::embedding_gradient(call.cpu, nullptr, rows_of(dy), dy.shape[-2], table, -1,
                                dy.floats(), sum_into(call));
  }
};

struct AddPositions {
  Samples samples;

  static OpTraits traits() { return {.name = "add_positions", .in_place = {{0, 0}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  void run(const Call& call) const {
    kernels::add_positions(call.cpu, sequences_of(call, samples), call.in(0), call.inputs[1],
                           call.out());
  }
  static Kernels kernels() { return {kernel<AddPositions>({f32, floats})}; }
  static void gradient(Backward& back) {
    back.emit({1}, PositionGradient{}, {back.upstream()});
    back.pass(0, back.upstream());
  }
};

struct Rotate {
  Index heads;
  std::vector<float> frequencies;
  Samples samples;
  bool backward = false;

  OpTraits traits() const { return {.name = named("rotate", backward), .in_place = {{0, 0}}}; }
  Demand demand(const Operands& of) const {
    return {static_cast<double>(rows_of(of.inputs[0])) *
            static_cast<double>(std::ssize(frequencies) * (800 + 80 * heads))};
  }
  void run(const Call& call) const {
    kernels::rotate(call.cpu, sequences_of(call, samples), heads, frequencies, backward, call.in(0),
                    call.out());
  }
  void gradient(Backward& back) const {
    back.emit({0}, Rotate{heads, frequencies, samples, true}, {back.upstream()});
  }
};

}  // namespace

TensorId add_positions(Graph& graph, TensorId x, TensorId table, Samples samples) {
  const Shape shape = graph.type(x).shape;
  require_shape(graph, "add_positions", table, {graph.type(table).shape[0], shape[1]});
  return graph.compute(AddPositions{samples}, {x, table}, shape);
}

TensorId rotate(Graph& graph, TensorId x, Index heads, const std::vector<float>& frequencies,
                Samples samples) {
  return graph.compute(Rotate{heads, frequencies, samples}, {x}, graph.type(x).shape);
}

}  // namespace snug::ops
