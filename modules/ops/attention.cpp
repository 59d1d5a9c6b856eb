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

struct Attention {
  kernels::Attention shape;
  float dropout;
  RandomKey key;
  bool backward = false;

  OpTraits traits() const { return {named("attention", backward)}; }
  Demand demand(const Operands& of) const {
    const auto length = static_cast<double>(shape.length);
    const auto hidden = static_cast<double>(shape.length - shape.most_seen());
    const double scores = (length * length - hidden * hidden) / 2;
    const double flops = scores * flops_per_score(shape, backward ? 5 : 2);
    return {.flops = static_cast<double>(of.samples) * flops,
            .thread_scratch = backward ? kernels::attention_gradient_thread_scratch(shape)
                                       : kernels::attention_thread_scratch(shape),
            .pieces = of.samples * (backward ? shape.heads / shape.group : shape.heads)};
  }
  void run(const Call& call) const {
    const kernels::Dropout masks = masks_of(call, dropout, key);
    kernels::Attention now = shape;
    now.length = call.inputs[0].shape[1];
    if (backward)
      kernels::attention_gradient(call.cpu, now, masks, call.context.samples,
                                  {call.in(0), call.in(1), call.in(2), call.in(3)}, call.out(),
                                  scratch_of(call));
    else
      kernels::attend(call.cpu, now, masks, call.context.samples, call.in(0), call.out(),
                      call.out(1), scratch_of(call));
  }
  void gradient(Backward& back) const {
    back.emit({0}, Attention{shape, dropout, key, true},
              {back.input(0), back.output(0), back.output(1), back.upstream()});
  }
};

struct CachedAttention {
  kernels::Attention shape;

  static OpTraits traits() { return {"attention"}; }
  Demand demand(const Operands& of) const {
    return {
        .flops = static_cast<double>(of.samples * shape.most_seen()) * flops_per_score(shape, 2),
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
  const TensorType log_sums{Shape{shape.length, shape.heads}};  // the kernels choose their order
  return graph.apply(Attention{shape, dropout, key}, {qkv}, {{y}, {log_sums}})[0];
}

TensorId cached_attention(Graph& graph, TensorId qkv, const kernels::Attention& shape) {
  require_shape(graph, "attention", qkv, {1, shape.packed_width()});
  const TensorId cache = graph.state(graph.site().scope + "/cache",
                                     {kernels::cache_rows(shape), 2 * shape.key_width()});
  const TensorType y{Shape{1, shape.width()}};
  return graph.apply(CachedAttention{shape}, {qkv, cache}, {{y}, graph.next_version(cache)})[0];
}

}  // namespace snug::ops
