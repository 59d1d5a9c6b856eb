module;
#include <any>
#include <cstdint>
#include <string>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Group norm and batch norm differ only in which values share their moments.
struct Norm {
  Index groups;
  float epsilon;
  bool across_samples;

  const char* name() const { return across_samples ? "batch_norm" : "group_norm"; }

  kernels::ChannelGroups sets(const Call& call) const {
    const Index count = across_samples ? 1 : call.context.samples;
    return {count, rows_of(call.inputs[0]) / count, call.inputs[0].shape[-1], groups};
  }

  Demand work(const Operands& of, Index flops_per_element) const {
    return {.flops = flops_for(of.inputs[0], flops_per_element),
            .scratch = kernels::channel_norm_scratch(of.cpu, of.inputs[0].shape[-1]),
            .pieces = !across_samples && of.samples > 1 ? of.samples : 0};
  }
};

struct ChannelNormGradient : Norm {
  OpTraits traits() const {
    return {.name = named(name(), true), .in_place = {{0, 3}}, .can_add = true};
  }
  Demand demand(const Operands& of) const { return work(of, 12); }
  void run(const Call& call) const {
    kernels::channel_norm_gradient(
        call.cpu, sets(call), call.in(0), call.in(1), {call.in(2), nullptr, epsilon}, call.in(3),
        {call.out(), sum_into(call, 1), sum_into(call, 2)}, scratch_of(call));
  }
};

/// Its second output is the moments.
struct ChannelNorm : Norm {
  OpTraits traits() const {
    return {.name = name(),
            .in_place = {{0, 0}},
            .can_fuse = true,
            .mixes_samples = across_samples,
            .batch_statistics = across_samples};
  }
  Demand demand(const Operands& of) const { return work(of, 8); }
  void run(const Call& call) const {
    kernels::channel_norm(call.cpu, sets(call), call.in(0), {call.in(1), call.in(2), epsilon},
                          call.out(), call.out(1), call.epilogue, scratch_of(call));
  }
  void gradient(Backward& back) const {
    back.emit({0, 1, 2}, ChannelNormGradient{*this},
              {back.input(0), back.output(1), back.input(1), back.upstream()});
  }
};

struct FixedBatchNorm : Norm {
  OpTraits traits() const { return {.name = name(), .in_place = {{0, 0}}, .can_fuse = true}; }
  Demand demand(const Operands& of) const { return work(of, 8); }
  void run(const Call& call) const {
    kernels::channel_norm_with(call.cpu, sets(call), call.in(0), call.in(3), call.in(4),
                               {call.in(1), call.in(2), epsilon}, call.out(), call.epilogue,
                               scratch_of(call));
  }
};

struct TrackMoments {
  Index pixels;
  float momentum;

  static OpTraits traits() { return {"running_moments"}; }
  void run(const Call& call) const {
    const auto count = static_cast<float>(pixels * call.context.samples);
    if (count == 1) return;  // a lone value at the end of an epoch has no variance to record
    const Index channels = call.outputs[0].elements();
    const float* mean = call.in(0);
    const float* variance = mean + channels;
    for (Index c = 0; c < channels; ++c) {
      call.out(0)[c] += momentum * (mean[c] - call.out(0)[c]);
      call.out(1)[c] += momentum * (variance[c] * count / (count - 1) - call.out(1)[c]);
    }
    ++*call.outputs[2].as<std::int64_t>();
  }
  static Kernels kernels() { return {kernel<TrackMoments>({f32, f32, f32, i64}, {f32, f32, i64})}; }
};

/// The shape of x, once `affine` is found to suit it.
Shape checked_shape(const Graph& graph, const char* op, TensorId x, const Affine& affine) {
  const Shape shape = graph.type(x).shape;
  require_shape(graph, op, affine.weight, {shape[-1]});
  require_shape(graph, op, affine.bias, {shape[-1]});
  return shape;
}

}  // namespace

TensorId group_norm(Graph& graph, TensorId x, Index groups, const Affine& affine) {
  const Shape shape = checked_shape(graph, "group_norm", x, affine);
  if (shape[-1] % groups != 0)
    throw InputError("group_norm has " + std::to_string(groups) +
                     " groups, which must divide its " + std::to_string(shape[-1]) + " channels");
  return graph.apply(ChannelNorm{{groups, affine.epsilon, false}}, {x, affine.weight, affine.bias},
                     {{TensorType{shape}}, {TensorType{Shape{2, groups}}}})[0];
}

TensorId batch_norm(Graph& graph, TensorId x, const Affine& affine, const RunningMoments& running) {
  const Shape shape = checked_shape(graph, "batch_norm", x, affine);
  const TensorType moments{Shape{2, shape[-1]}, DType::F32, false};
  const std::vector outputs =
      graph.apply(ChannelNorm{{shape[-1], affine.epsilon, true}}, {x, affine.weight, affine.bias},
                  {{TensorType{shape}}, {moments}});
  graph.apply(TrackMoments{shape.elements() / shape[-1], running.momentum},
              {outputs[1], running.mean, running.variance, running.batches},
              {graph.next_version(running.mean), graph.next_version(running.variance),
               graph.next_version(running.batches)});
  return outputs[0];
}

TensorId batch_norm_fixed(Graph& graph, TensorId x, const Affine& affine,
                          const RunningMoments& running) {
  const Shape shape = checked_shape(graph, "batch_norm", x, affine);
  return graph.compute(FixedBatchNorm{{shape[-1], affine.epsilon, true}},
                       {x, affine.weight, affine.bias, running.mean, running.variance}, shape);
}

}  // namespace snug::ops
