// What it costs to rebuild around a tensor.
#pragma once

#include <snug/recompute.hpp>

#include <algorithm>
#include <cstdint>
#include <vector>

namespace snug::adaptive {

/// The connected regions of absent tensors, each with the cost of rebuilding it. Evicting a tensor
/// joins the regions beside it. As in Dynamic Tensor Rematerialization, a region is never split
/// again, which overstates costs a little and lets a union-find hold them.
class Regions {
 public:
  explicit Regions(const sdk::Graph& graph)
      : graph_(graph),
        neighbours_(graph.tensor_count()),
        node_of_(graph.tensor_count(), SNUG_NO_INDEX) {
    for (std::uint32_t tensor = 0; tensor < graph.tensor_count(); ++tensor) {
      if (!graph.rebuildable(tensor)) continue;
      for (const std::uint32_t input : sdk::inputs(graph.op(graph.producer(tensor)))) {
        if (!graph.rebuildable(input)) continue;
        neighbours_[tensor].push_back(input);
        neighbours_[input].push_back(tensor);
      }
    }
  }

  void add(std::uint32_t tensor) {
    const auto node = static_cast<std::uint32_t>(nodes_.size());
    nodes_.push_back({node, own_cost(tensor)});
    for (const std::uint32_t root : roots_beside(tensor)) {
      nodes_[root].parent = node;
      nodes_[node].cost += nodes_[root].cost;
    }
    node_of_[tensor] = node;
  }

  void remove(std::uint32_t tensor) {
    if (node_of_[tensor] == SNUG_NO_INDEX) return;
    nodes_[root_of(node_of_[tensor])].cost -= own_cost(tensor);
    node_of_[tensor] = SNUG_NO_INDEX;
  }

  /// Of the region that adding `tensor` would make.
  double cost_with(std::uint32_t tensor) {
    double cost = own_cost(tensor);
    for (const std::uint32_t root : roots_beside(tensor)) cost += nodes_[root].cost;
    return cost;
  }

 private:
  struct Node {
    std::uint32_t parent;
    double cost;  ///< of the region, at its root
  };

  double own_cost(std::uint32_t tensor) const { return graph_.op(graph_.producer(tensor)).cost; }

  std::uint32_t root_of(std::uint32_t node) {
    while (nodes_[node].parent != node) {
      nodes_[node].parent = nodes_[nodes_[node].parent].parent;
      node = nodes_[node].parent;
    }
    return node;
  }

  const std::vector<std::uint32_t>& roots_beside(std::uint32_t tensor) {
    roots_.clear();
    for (const std::uint32_t neighbour : neighbours_[tensor])
      if (node_of_[neighbour] != SNUG_NO_INDEX) roots_.push_back(root_of(node_of_[neighbour]));
    std::ranges::sort(roots_);
    roots_.erase(std::ranges::unique(roots_).begin(), roots_.end());
    return roots_;
  }

  const sdk::Graph& graph_;
  std::vector<std::vector<std::uint32_t>> neighbours_;  ///< by tensor
  std::vector<std::uint32_t> node_of_;                  ///< by tensor, while it is absent
  std::vector<Node> nodes_;
  std::vector<std::uint32_t> roots_;
};

}  // namespace snug::adaptive
