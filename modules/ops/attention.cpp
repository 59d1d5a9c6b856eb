module;
#include <any>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// For each query and key that meet.
double flops_per_score(const kernels::Attention& shape, Index products) {
  return static_cast<double>(shape.heads * (2 * products * shape.head_width + 40));
}

double causal_flops(const kernels::Attention& shape, Index samples, Index products) {
  const auto length = static_cast<double>(shape.length);
  return static_cast<double>(samples) * (length * length / 2 * flops_per_score(shape, products));
}

struct AttentionGradient {
  kernels::Attention shape;
  float dropout;
  RandomKey key;

  static OpTraits traits() { return {"attention_gradient"}; }
  Demand demand(const Operands& of) const {
    return {.flops = causal_flops(shape, of.samples, 5),
            .thread_scratch = kernels::attention_gradient_thread_scratch(shape),
            .pieces = of.samples * (shape.heads / shape.group)};
  }
  void run(const Call& call) const {
    kernels::attention_gradient(call.cpu, shape, masks_of(call, dropout, key), call.context.samples,
                                {call.in(0), call.in(1), call.in(2), call.in(3)}, call.out(),
                                scratch_of(call));
  }
};

struct Attention {
  kernels::Attention shape;
  float dropout;
  RandomKey key;

  static OpTraits traits() { return {"attention"}; }
  Demand demand(const Operands& of) const {
    return {.flops = causal_flops(shape, of.samples, 2),
            .thread_scratch = kernels::attention_thread_scratch(shape),
            .pieces = of.samples * shape.heads};
  }
  void run(const Call& call) const {
    kernels::attend(call.cpu, shape, masks_of(call, dropout, key), call.context.samples, call.in(0),
                    call.out(), call.out(1), scratch_of(call));
  }
  void gradient(Backward& back) const {
    back.emit({0}, AttentionGradient{shape, dropout, key},
              {back.input(0), back.output(0), back.output(1), back.upstream()});
  }
};

struct CachedAttention {
  kernels::Attention shape;

  static OpTraits traits() { return {"attention"}; }
  Demand demand(const Operands& of) const {
    return {.flops = static_cast<double>(of.samples * shape.length) * flops_per_score(shape, 2),
            .thread_scratch = kernels::attention_thread_scratch(shape)};
  }
  void run(const Call& call) const {
    kernels::attend_cached(call.cpu, shape, call.context.first_sample, call.context.samples,
                           call.in(0), call.out(1), call.out(), scratch_of(call));
  }
};

}  // namespace

TensorId attention(Graph& graph, TensorId qkv, const kernels::Attention& shape, float dropout) {
  require_shape(graph, "attention", qkv, {shape.length, shape.packed_width()});
  const RandomKey key = RandomKey(0).fork(graph.site().scope).fork("attention");
  const TensorType y{Shape{shape.length, shape.width()}};
  const TensorType log_sums{Shape{shape.heads, shape.length}};
  return graph.apply(Attention{shape, dropout, key}, {qkv}, {{y}, {log_sums}})[0];
}

TensorId cached_attention(Graph& graph, TensorId qkv, const kernels::Attention& shape) {
  require_shape(graph, "attention", qkv, {1, shape.packed_width()});
  const TensorId cache =
      graph.state(graph.site().scope + "/cache", {shape.length, 2 * shape.key_width()});
  const TensorType y{Shape{1, shape.width()}};
  return graph.apply(CachedAttention{shape}, {qkv, cache}, {{y}, graph.next_version(cache)})[0];
}

}  // namespace snug::ops
