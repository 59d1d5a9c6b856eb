module;
#include <algorithm>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.planner;

import :candidates;

namespace snug {

Candidates::Candidates(const Catalog& catalog, const PlanRequest& request)
    : micro_batches{request.micro_batch.value_or(request.batch)}, request_(request) {
  const Index batch = divide_up(request.batch, request.micro_batch_unit);
  for (Index units = batch; !request.micro_batch && units > 1;) {
    units = divide_up(batch, divide_up(batch, units - 1));
    micro_batches.insert(micro_batches.begin(), units * request.micro_batch_unit);
  }

  const auto add = [&](const Plugin& plugin) {
    if (plugin.refines)
      refining.push_back(&plugin);
    else
      (plugin.uses_budget ? budgeted : fixed).push_back(&plugin);
  };
  const Plugin* named =
      request.strategy ? &catalog.find(PluginKind::Checkpointing, *request.strategy) : nullptr;
  if (named) add(*named);
  if (named && !named->refines) return;

  // A strategy that refines starts from the others' plans, even when it is asked for by name.
  for (const Plugin& plugin : catalog.plugins()) {
    const bool has_defaults = std::ranges::all_of(
        plugin.options, [](const PluginOption& option) { return option.default_json.has_value(); });
    if (plugin.kind == PluginKind::Checkpointing && has_defaults && (!named || !plugin.refines))
      add(plugin);
  }
  // The first to be tried wins a tie, and a plan that recomputes nothing is best known as "none".
  std::ranges::stable_partition(fixed, [](const Plugin* plugin) { return plugin->name == "none"; });
}

Size Candidates::size(Index micro_batch) {
  if (const auto known = sizes_.find(micro_batch); known != sizes_.end()) return known->second;
  const auto& [problem, overhead] = workload(micro_batch);
  Size size{micro_batch, static_cast<Index>(problem.ops.size()), persistent_bytes(problem)};
  size.fixed = size.persistent + overhead + request_.bytes_per_step * size.ops;
  for (const TensorId id : problem.tensors.ids())
    if (!problem.tensors[id].persistent)
      size.floor = std::max(size.floor, size.fixed + problem.tensors[id].bytes);
  size.plain = size.fixed + plain_peak(request_, problem);
  size.least_cost = batch_cost(problem, baseline(problem), request_.batch, micro_batch);
  return sizes_[micro_batch] = size;
}

const Workload& Candidates::workload(Index micro_batch) {
  if (!latest_ || latest_->first != micro_batch)
    latest_.emplace(micro_batch, take_workload(micro_batch));
  return latest_->second;
}

Workload Candidates::take_workload(Index micro_batch) {
  if (auto held = std::exchange(latest_, std::nullopt); held && held->first == micro_batch)
    return std::move(held->second);
  return request_.workload(micro_batch);
}

}  // namespace snug
