module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <exception>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.distributed;

import snug.ops;

namespace snug {
namespace {

/// A step of the ring sends one rank's share of a bucket, which should outweigh the latency.
constexpr Bytes bucket_bytes_per_rank = 512 * kib;
/// With offload a bucket is in the arena as a whole, so it raises the least budget.
constexpr Bytes most_bucket_bytes = 8 * mib;
constexpr std::size_t most_members = 24;  // Call::adding has a bit for each

std::span<float> floats_of(const TensorView& view) {
  return {view.floats(), static_cast<std::size_t>(view.elements())};
}

void point_at(std::span<const TensorView> tensors, std::vector<std::span<float>>& views) {
  std::ranges::transform(tensors.first(views.size()), views.begin(), floats_of);
}

}  // namespace

std::vector<ParameterGradient> Reducer::add_sums(Graph& graph,
                                                 std::span<const ParameterGradient> gradients,
                                                 TensorId scores) {
  writer_ = Table<TensorId, OpId>(graph.tensors().size());
  for (const OpId id : graph.nodes().ids())
    for (const TensorId output : graph.nodes()[id].outputs) writer_[output] = id;
  std::vector<ParameterGradient> in_order(gradients.begin(), gradients.end());
  std::ranges::stable_sort(in_order, {},
                           [&](ParameterGradient each) { return writer_[each.gradient]; });

  const Bytes limit = std::min(bucket_bytes_per_rank * ranks_.rank_info().ranks, most_bucket_bytes);
  for (Bytes filled = limit; const ParameterGradient& member : in_order) {
    const TensorType type = graph.type(member.gradient);
    filled += type.bytes_for(1);
    if (filled > limit || buckets_.back().members.size() == most_members) {
      buckets_.emplace_back();
      filled = type.bytes_for(1);
    }
    buckets_.back().members.push_back(member);
    buckets_.back().views.emplace_back();
    elements_ += type.shape.elements();
  }

  graph.site() = {.scope = "ranks", .phase = Phase::Update};
  meeting_ = static_cast<OpId>(graph.nodes().size());
  turn_ = scores;
  add_in_turn(graph, ops::host_call("count", [](const Call&) {}), {});
  std::vector<ParameterGradient> sums;
  for (std::size_t index = 0; index < buckets_.size(); ++index) {
    std::vector<TensorId> terms;
    for (const ParameterGradient& member : buckets_[index].members)
      terms.push_back(member.gradient);
    const std::vector<TensorId> outputs = add_in_turn(
        graph, ops::host_call("sum", [this, index](const Call& call) { sum(index, call); }), terms);
    for (auto output = outputs.begin(); const ParameterGradient& member : buckets_[index].members)
      sums.push_back({member.parameter, *output++});
  }
  return sums;
}

void Reducer::add_spreading(Graph& graph) {
  if (!shards_) return;
  std::map<TensorId, TensorId> updated;
  for (const TensorId id : graph.tensors().ids())
    if (const auto earlier = graph.tensors()[id].replaces) updated[*earlier] = id;

  graph.site() = {.scope = "ranks", .phase = Phase::Update};
  for (Bucket& bucket : buckets_) {
    std::vector<TensorId> weights;
    weights.reserve(bucket.members.size());
    for (const ParameterGradient& member : bucket.members)
      weights.push_back(updated.at(member.parameter));
    const auto spread = [this, &bucket](const Call& call) {
      point_at(call.outputs, bucket.views);
      ranks_.all_gather(bucket.views);
    };
    add_in_turn(graph, ops::host_call("spread", spread), weights);
  }
}

std::vector<TensorId> Reducer::add_in_turn(Graph& graph, Op op, std::vector<TensorId> changed) {
  std::vector<Graph::Output> versions(changed.size() + 1, {TensorType{.per_sample = false}});
  std::ranges::transform(changed, versions.begin(),
                         [&](TensorId id) { return graph.next_version(id); });
  changed.push_back(turn_);
  std::vector<TensorId> outputs =
      graph.apply(std::move(op), std::move(changed), std::move(versions));
  turn_ = outputs.back();
  return outputs;
}

Bytes Reducer::sent_per_update() const {
  const int ranks = ranks_.rank_info().ranks;
  return 2 * elements_ * size_of(DType::F32) * (ranks - 1) / ranks;
}

void Reducer::overlap(Executor& executor, const Plan& plan) {
  threaded_ = ranks_.allows_threads() && plan.offloading.bytes == 0;
  worker_ = std::make_unique<Worker>([this](std::size_t job) { work(job); }, threaded_);
  if (!threaded_) return;

  std::map<OpId, std::size_t> step_of;
  for (std::size_t step = 0; step < plan.steps.size(); ++step) step_of[plan.steps[step].op] = step;
  for (std::size_t ready = 0; Bucket& bucket : buckets_) {
    for (const ParameterGradient& member : bucket.members)
      ready = std::max(ready, step_of.at(writer_[member.gradient]));
    bucket.ready = ready;
  }
  executor.observe([this, &executor](std::size_t step) {
    for (; overlapping_ && complete_ < buckets_.size() && buckets_[complete_].ready <= step;
         ++complete_) {
      Bucket& bucket = buckets_[complete_];
      std::ranges::transform(bucket.members, bucket.views.begin(), [&](ParameterGradient member) {
        return floats_of(executor.view(member.gradient));
      });
      worker_->release(complete_ + 2);
    }
  });
}

void Reducer::move_to_owners(const Executor& executor, bool has_sums) {
  const auto move = [&](TensorId gradient) {
    const Index elements = executor.view(gradient).elements();
    const Executor::Piece each = in_even_pieces([&](Index first, const TensorView& values) {
      const std::span sum = floats_of(values);
      if (!has_sums) std::ranges::fill(sum, 0.0F);
      ranks_.reduce_scatter(sum, first, elements);
      const Slice own = ranks_.rank_info().slice_of(elements).within({first, values.elements()});
      std::ranges::fill(sum.first(own.first), 0.0F);
      std::ranges::fill(sum.subspan(own.first + own.count), 0.0F);
    });
    if (has_sums)
      executor.modify(gradient, each);
    else
      executor.write(gradient, each);
  };
  ranks_.in_lockstep([&] {
    for (const Bucket& bucket : buckets_)
      for (const ParameterGradient& member : bucket.members) move(member.gradient);
  });
}

void Reducer::finish_batch(Executor& executor, StepContext context, Index counted, bool mean) {
  counted_ = counted;
  complete_ = 0;
  worker_->restart();
  if (context.idle) {
    worker_->finish(1);
    if (counted_ == 0) return;
  }
  overlapping_ = threaded_ && !context.idle;
  try {
    executor.run_until(context, meeting_);
    worker_->finish(1);
    context.gradient_scale = mean ? 1 / static_cast<double>(counted_) : 1;
    executor.resume(context);
    overlapping_ = false;
  } catch (const RankFailed&) {
    overlapping_ = false;
    throw;
  } catch (const std::exception& error) {
    overlapping_ = false;
    // Once it has given its count, the others wait for its gradients and cannot be told.
    if (worker_->has_started()) ranks_.abort(error);
    throw;
  }
}

void Reducer::work(std::size_t job) {
  if (job == 0) {
    counted_ = static_cast<Index>(ranks_.sum({static_cast<double>(counted_)})[0]);
    return;
  }
  ranks_.reduce_scatter(buckets_[job - 1].views);
  if (!shards_) ranks_.all_gather(buckets_[job - 1].views);
}

void Reducer::sum(std::size_t bucket, const Call& call) {
  if (bucket >= complete_) {
    point_at(call.outputs, buckets_[bucket].views);
    if (call.context.idle && !call.context.accumulates)
      for (const std::span<float> view : buckets_[bucket].views) std::ranges::fill(view, 0.0F);
  }
  worker_->finish(bucket + 2);
}

}  // namespace snug
