module;
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// For `scores` meetings of a query and a key in each head.
Demand score_demand(const kernels::Attention& shape, double scores, Index products) {
  const double product_flops =
      scores * static_cast<double>(shape.heads * 2 * products * shape.head_width);
  return {.flops = product_flops + scores * static_cast<double>(shape.heads * 40),
          .product_flops = product_flops};
}

/// What attention and its gradient have in common.
struct Settings {
  kernels::Attention shape;
  float dropout;
  RandomKey key;

  /// `pieces` are those of one sample.
  Demand demand_of(Index samples, Index products, Bytes thread_scratch, Index pieces) const {
    const auto length = static_cast<double>(shape.length);
    const auto hidden = static_cast<double>(shape.length - shape.most_seen());
    const double scores =
        static_cast<double>(samples) * (length * length - hidden * hidden) / (shape.causal ? 2 : 1);
    Demand demand = score_demand(shape, scores, products);
    demand.thread_scratch = thread_scratch;
    demand.pieces = samples * pieces;
    return demand;
  }
  kernels::Attention shape_in(const Call& call) const {
    kernels::Attention now = shape;
    now.length = call.inputs[0].shape[1];
    if (!shape.causal && !call.context.lengths.empty()) now.lengths = call.context.lengths.data();
    return now;
  }
};

struct AttentionGradient : Settings {
  static OpTraits traits() { return {.name = "attention_gradient", .rounds_inputs = true}; }
  Demand demand(const Operands& of) const {
    return demand_of(of.samples, 5, kernels::attention_gradient_thread_scratch(of.cpu, shape),
                     shape.heads / shape.group);
  }
  void run(const Call& call) const {
    const kernels::Attended of{Matrix::of(call.inputs[0]), Matrix::of(call.inputs[1]), call.in(2),
                               Matrix::of(call.inputs[3])};
    kernels::attention_gradient(call.cpu, shape_in(call), masks_of(call, dropout, key), of,
                                Matrix::of(call.outputs[0]), scratch_of(call));
  }
  static Kernels kernels() { return {kernel<AttentionGradient>({floats, floats, f32, floats})}; }
};

struct Attention : Settings {
  static OpTraits traits() { return {.name = "attention", .rounds_inputs = true}; }
  Demand demand(const Operands& of) const {
    return demand_of(of.samples, 2, kernels::attention_thread_scratch(of.cpu, shape), shape.heads);
  }
  void run(const Call& call) const {
    kernels::attend(call.cpu, shape_in(call), masks_of(call, dropout, key),
                    Matrix::of(call.inputs[0]), Matrix::of(call.outputs[0]), call.out(1),
                    scratch_of(call));
  }
  static Kernels kernels() { return {kernel<Attention>({floats}, {floats, f32})}; }
  void gradient(Backward& back) const {
    back.emit({0}, AttentionGradient{{shape, dropout, key}},
              {back.input(0), back.output(0), back.output(1), back.upstream()});
  }
};

struct CachedAttention {
  kernels::Attention shape;

  static OpTraits traits() { return {"attention"}; }
  Demand demand(const Operands& of) const {
    Demand demand = score_demand(shape, static_cast<double>(of.samples * shape.most_seen()), 2);
    demand.thread_scratch = kernels::cached_attention_thread_scratch(shape);
    return demand;
  }
  void run(const Call& call) const {
    kernels::attend_cached(call.cpu, shape, call.context.first_sample, Matrix::of(call.inputs[0]),
                           call.out(1), Matrix::of(call.outputs[0]), scratch_of(call));
  }
};

}  // namespace

TensorId attention(Graph& graph, TensorId qkv, const kernels::Attention& shape, float dropout) {
  require_shape(graph, "attention", qkv, {shape.length, shape.packed_width()});
  const RandomKey key = RandomKey(0).fork(graph.site().scope).fork("attention");
  const TensorType y{Shape{shape.length, shape.width()}};
  const TensorType log_sums{Shape{shape.length, shape.heads}};  // the kernels choose their order
  return graph.apply(Attention{{shape, dropout, key}}, {qkv}, {{y}, {log_sums}})[0];
}

TensorId cached_attention(Graph& graph, TensorId qkv, const kernels::Attention& shape) {
  require_shape(graph, "attention", qkv, {1, shape.packed_width()});
  const TensorId cache = graph.state(graph.site().scope + "/cache", {kernels::cache_floats(shape)});
  const TensorType y{Shape{1, shape.width()}};
  return graph.apply(CachedAttention{shape}, {qkv, cache}, {{y}, graph.next_version(cache)})[0];
}

}  // namespace snug::ops
