module;
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

module snug.ops;

import :common;

namespace snug::ops {
namespace {

/// Group norm and batch norm differ only in which values share their moments.
struct ChannelNorm {
  std::string type;
  Shape shape;
  Index groups;
  bool across_samples;

  kernels::ChannelGroups sets(const Call& call) const {
    const Index count = across_samples ? 1 : call.context.samples;
    return {count, rows_of(call.inputs[0]) / count, shape[-1], groups};
  }

  std::function<Demand(Index)> demand(const Cpu& cpu, Index flops_per_element) const {
    const auto work = per_sample(flops_per_element * shape.elements(),
                                 kernels::channel_norm_scratch(cpu, shape[-1]));
    return [work, by_sample = !across_samples](Index samples) {
      Demand demand = work(samples);
      if (by_sample && samples > 1) demand.pieces = samples;
      return demand;
    };
  }

  /// All but the kernel.
  Op outline(const Graph& graph, TensorId x, const Affine& affine) const {
    require_shape(graph, type, affine.weight, {shape[-1]});
    require_shape(graph, type, affine.bias, {shape[-1]});
    return {.type = type,
            .inputs = {x, affine.weight, affine.bias},
            .outputs = {{{shape}}},
            .in_place = {{0, 0}},
            .can_fuse = true,
            .demand = demand(graph.cpu(), 8)};
  }

  /// Returns the output and the moments.
  std::vector<TensorId> apply(Graph& graph, TensorId x, const Affine& affine) const {
    Op op = outline(graph, x, affine);
    op.outputs.push_back({{{2, groups}, DType::F32, !across_samples}});
    op.mixes_samples = across_samples;
    op.kernel = [*this, affine](const Call& call) {
      kernels::channel_norm(call.cpu, sets(call), call.in(0),
                            {call.in(1), call.in(2), affine.epsilon}, call.out(), call.out(1),
                            call.epilogue, scratch_of(call));
    };
    op.gradient = [*this, x, affine](Backward& back) {
      back.emit({0, 1, 2}, {.type = type + "_gradient",
                            .inputs = {x, back.output(1), affine.weight, back.upstream()},
                            .in_place = {{0, 3}},
                            .can_add = true,
                            .demand = demand(back.cpu(), 12),
                            .kernel = [*this, affine](const Call& call) {
                              kernels::channel_norm_gradient(
                                  call.cpu, sets(call), call.in(0), call.in(1),
                                  {call.in(2), nullptr, affine.epsilon}, call.in(3),
                                  {call.out(), sum_into(call, 1), sum_into(call, 2)},
                                  scratch_of(call));
                            }});
    };
    return graph.apply(std::move(op));
  }
};

ChannelNorm batch_norm_of(const Shape& shape) { return {"batch_norm", shape, shape[-1], true}; }

void track_moments(Graph& graph, TensorId moments, Index pixels, const RunningMoments& running) {
  const auto kernel = [=](const Call& call) {
    const auto count = static_cast<float>(pixels * call.context.samples);
    if (count == 1) return;  // a lone value at the end of an epoch has no variance to record
    const Index channels = call.outputs[0].elements();
    const float* mean = call.in(0);
    const float* variance = mean + channels;
    for (Index c = 0; c < channels; ++c) {
      call.out(0)[c] += running.momentum * (mean[c] - call.out(0)[c]);
      call.out(1)[c] += running.momentum * (variance[c] * count / (count - 1) - call.out(1)[c]);
    }
    ++*call.outputs[2].as<std::int64_t>();
  };
  graph.apply({.type = "running_moments",
               .inputs = {moments, running.mean, running.variance, running.batches},
               .outputs = {graph.next_version(running.mean), graph.next_version(running.variance),
                           graph.next_version(running.batches)},
               .kernel = kernel});
}

}  // namespace

TensorId group_norm(Graph& graph, TensorId x, Index groups, const Affine& affine) {
  const Shape shape = graph.type(x).shape;
  if (shape[-1] % groups != 0)
    throw InputError("group_norm has " + std::to_string(groups) +
                     " groups, which must divide its " + std::to_string(shape[-1]) + " channels");
  return ChannelNorm{"group_norm", shape, groups, false}.apply(graph, x, affine)[0];
}

TensorId batch_norm(Graph& graph, TensorId x, const Affine& affine, const RunningMoments& running) {
  const Shape shape = graph.type(x).shape;
  const std::vector<TensorId> outputs = batch_norm_of(shape).apply(graph, x, affine);
  track_moments(graph, outputs[1], shape.elements() / shape[-1], running);
  return outputs[0];
}

TensorId batch_norm_fixed(Graph& graph, TensorId x, const Affine& affine,
                          const RunningMoments& running) {
  const ChannelNorm norm = batch_norm_of(graph.type(x).shape);
  Op op = norm.outline(graph, x, affine);
  op.inputs.insert(op.inputs.end(), {running.mean, running.variance});
  op.kernel = [norm, affine](const Call& call) {
    kernels::channel_norm_with(call.cpu, norm.sets(call), call.in(0), call.in(3), call.in(4),
                               {call.in(1), call.in(2), affine.epsilon}, call.out(), call.epilogue,
                               scratch_of(call));
  };
  return graph.apply(std::move(op))[0];
}

}  // namespace snug::ops
