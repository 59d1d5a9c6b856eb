module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.autodiff;

import snug.ops;

namespace snug {
namespace {

std::string scope_of(const Graph::Node& node) {
  const std::size_t slash = node.name.size() - node.op.traits().name.size();
  return node.name.substr(0, slash == 0 ? 0 : slash - 1);
}

class Differentiator final : public Backward {
 public:
  explicit Differentiator(Graph& graph)
      : graph_(graph), wanted_(graph.tensors().size()), gradient_(graph.tensors().size()) {
    for (const TensorId id : graph.tensors().ids()) wanted_[id] = graph.tensors()[id].trainable;
    for (const OpId id : graph.nodes().ids()) {
      const Graph::Node& node = graph.nodes()[id];
      if (std::ranges::any_of(node.inputs, [&](TensorId input) { return wanted_[input]; }))
        wanted_[node.outputs[0]] = true;
    }
  }

  std::vector<ParameterGradient> run(TensorId root, std::optional<TensorId> seed) {
    gradient_[root] = seed;
    for (std::size_t index = graph_.nodes().size(); index-- > 0;) {
      node_ = graph_.nodes()[static_cast<OpId>(index)];  // a copy, as the graph is about to grow
      if (!wanted_[output(0)] || (!gradient_[output(0)] && output(0) != root)) continue;
      const Op& op = node_->op;
      if (!op.definition->gradient) refuse();
      graph_.site() = {scope_of(*node_), node_->layer, Phase::Backward};
      op.definition->gradient(op.attributes, *this);
    }
    while (!late_.empty()) emit_waiting(late_.begin()->first);
    std::vector<ParameterGradient> gradients;
    for (const TensorId id : gradient_.ids())
      if (gradient_[id] && graph_.tensors()[id].trainable)
        gradients.push_back({id, *gradient_[id]});
    return gradients;
  }

  const Graph& graph() const override { return graph_; }
  const Graph::Node& node() const override { return *node_; }
  TensorId upstream() const override { return gradient_[output(0)].value(); }
  bool wants(std::size_t index) const override {
    return index < node_->inputs.size() && wanted_[input(index)];
  }

  void emit(const std::vector<std::size_t>& of, Op op, std::vector<TensorId> reads) override {
    if (std::ranges::none_of(of, [&](std::size_t index) { return wants(index); })) return;
    const bool can_add = op.traits().can_add;
    const auto direct = [&](std::size_t index) {
      return can_add && wants(index) && is_parameter(input(index));
    };
    for (const std::size_t index : of) emit_waiting(input(index));
    std::vector<Graph::Output> terms;
    terms.reserve(of.size());
    for (const std::size_t index : of)
      terms.push_back(direct(index) ? next_term(input(index), reads)
                                    : Graph::Output{graph_.type(input(index))});
    const std::vector outputs = graph_.apply(std::move(op), std::move(reads), std::move(terms));
    for (auto result = outputs.begin(); const std::size_t index : of) {
      if (direct(index))
        gradient_[input(index)] = *result++;
      else
        pass(index, *result++);
    }
  }

  void emit_late(std::size_t of, Op op, std::vector<TensorId> reads) override {
    if (!wants(of)) return;
    emit_waiting(input(of));
    late_.try_emplace(input(of), LateTerm{std::move(op), std::move(reads)});
  }

  std::optional<LateTerm> take_late(std::size_t of) override {
    auto waiting = late_.extract(input(of));
    return waiting ? std::optional(std::move(waiting.mapped())) : std::nullopt;
  }

  void pass(std::size_t index, TensorId gradient) override {
    if (!wants(index)) return;
    if (is_parameter(input(index))) {
      emit({index}, ops::accumulation(), {gradient});
      return;
    }
    std::optional<TensorId>& sum = gradient_[input(index)];
    sum = sum ? ops::add(graph_, *sum, gradient) : gradient;
  }

 private:
  bool is_parameter(TensorId id) const {
    return graph_.tensors()[id].kind == TensorKind::Parameter;
  }

  void emit_waiting(TensorId parameter) {
    auto waiting = late_.extract(parameter);
    if (!waiting) return;
    auto& [op, reads] = waiting.mapped();
    const Graph::Output term = next_term(parameter, reads);
    gradient_[parameter] = graph_.apply(std::move(op), std::move(reads), {term})[0];
  }

  /// The output through which an op adds to a parameter's gradient, which it then also `reads`.
  Graph::Output next_term(TensorId parameter, std::vector<TensorId>& reads) const {
    const std::optional<TensorId> so_far = gradient_[parameter];
    if (so_far) reads.push_back(*so_far);
    return {graph_.type(parameter), TensorKind::Gradient, so_far,
            graph_.tensors()[parameter].name + "/gradient"};
  }

  Graph& graph_;
  Table<TensorId, bool> wanted_;
  Table<TensorId, std::optional<TensorId>> gradient_;
  std::map<TensorId, LateTerm> late_;
  std::optional<Graph::Node> node_;
};

}  // namespace

std::vector<ParameterGradient> differentiate(Graph& graph, TensorId root,
                                             std::optional<TensorId> seed) {
  return Differentiator(graph).run(root, seed);
}

}  // namespace snug
