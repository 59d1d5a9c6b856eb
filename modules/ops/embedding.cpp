module;
#include <algorithm>
#include <any>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "simd/table.hpp"

module snug.ops;

import :common;
import :token_table;

namespace snug::ops {
namespace {

/// `dy` has a row for each of the tokens.
void add_tokens(const Call& call, TokenTerm term, std::span<const std::int32_t> tokens,
                const float* dy) {
  const Index width = term.tile.width;
  // Each row of the table belongs to one thread, which adds to it in the order of the tokens.
  const int parts = kernels::parts_for(call.cpu, std::ssize(tokens), width);
  split(call.cpu, parts, kernels::float_grain, [&](Part part) {
    for (Index i = 0; i < std::ssize(tokens); ++i) {
      if (!term.takes(tokens[i]) || tokens[i] % parts != part.index) continue;
      float* sum = call.out() + (tokens[i] - term.tile.first) * width;
      routines(call.cpu).add(sum, dy + i * width, sum, width);
    }
  });
}

std::span<const std::int32_t> tokens_in(const TensorView& view) {
  return {view.as<std::int32_t>(), static_cast<std::size_t>(view.elements())};
}

struct TokenGradient {
  TokenTerm term;

  static OpTraits traits() { return {.name = "token_gradient", .can_add = true}; }
  static Demand demand(const Operands& of) { return {flops_for(of.inputs[0], 1)}; }
  void run(const Call& call) const {
    if (!call.adds(0)) kernels::clear(call.cpu, call.out(), call.outputs[0].elements());
    add_tokens(call, term, tokens_in(call.inputs[1]), call.in(0));
  }
  static Kernels kernels() { return {kernel<TokenGradient>({f32, i32, f32})}; }
};

/// Its inputs are the gradient of the logits, x, and those of a TokenGradient if it is tied.
struct HeadGradient {
  std::optional<TokenTerm> tied;

  static OpTraits traits() {
    return {.name = "head_gradient", .can_add = true, .rounds_inputs = true};
  }
  static Demand demand(const Operands& of) {
    return row_products_demand(of.cpu, Matrix::of(of.inputs[0]), Matrix::of(of.inputs[1]));
  }
  void run(const Call& call) const {
    add_head_terms(call, Matrix::of(call.inputs[0]), call.inputs[1], tied, call.inputs.subspan(2),
                   scratch_of(call));
  }
  static Kernels kernels() { return {kernel<HeadGradient>({floats, floats, not_bf16})}; }
};

/// Fills in the tokens that one tile holds. Its inputs are the tokens, the tile, and perhaps what
/// other tiles have filled in.
struct Embedding {
  TableTile tile;
  Index padding;

  static OpTraits traits() { return {.name = "embedding", .in_place = {{0, 2}}}; }
  static Demand demand(const Operands& of) { return {flops_for(of.outputs[0], 1)}; }
  void run(const Call& call) const {
    const auto* tokens = call.inputs[0].as<std::int32_t>();
    split(call.cpu, call.inputs[0].elements(), tile.width, [&](Part part) {
      for (Index i = part.begin; i < part.end; ++i) {
        const std::span y(call.out() + i * tile.width, tile.width);
        if (tile.holds(tokens[i]))
          decode(call.inputs[1], (tokens[i] - tile.first) * tile.width, y);
        else if (call.inputs.size() == 2)
          std::ranges::fill(y, 0.0F);
        else if (call.in(2) != call.out())
          std::copy_n(call.in(2) + i * tile.width, tile.width, y.begin());
      }
    });
  }
  static Kernels kernels() { return {kernel<Embedding>({i32, floats_or_quantized, f32})}; }
  void gradient(Backward& back) const {
    const TokenTerm term{tile, padding};
    std::vector reads{back.upstream(), back.input(0)};
    if (const std::optional<LateTerm> head = back.take_late(1)) {
      reads.insert(reads.begin(), head->reads.begin(), head->reads.end());
      const bool has_dlogits = std::any_cast<HeadGradient>(&head->op.attributes) != nullptr;
      back.emit({1}, has_dlogits ? HeadGradient{term} : tied_tile_gradient(head->op, term), reads);
    } else {
      back.emit({1}, TokenGradient{term}, reads);
    }
    back.pass(2, back.upstream());
  }
};

struct SplitIds {
  std::int32_t vocabulary;

  static OpTraits traits() { return {"split_ids"}; }
  void run(const Call& call) const {
    for (Index i = 0; const std::int32_t id : tokens_in(call.inputs[0])) {
      call.outputs[0].as<std::int32_t>()[i] = id % vocabulary;
      call.outputs[1].as<std::int32_t>()[i++] = id / vocabulary;
    }
  }
  static Kernels kernels() { return {kernel<SplitIds>({i32}, {i32})}; }
};

}  // namespace

void add_head_terms(const Call& call, const Matrix& dlogits, const TensorView& x,
                    const std::optional<TokenTerm>& tied, std::span<const TensorView> embedded,
                    kernels::Scratch scratch) {
  const Index length = sequence_rows(x);
  Index done = 0;
  const auto add_head_until = [&](Index end) {
    add_row_products(call.cpu, dlogits.row_range(done, end - done),
                     Matrix::of(x).row_range(done, end - done), length,
                     {call.out(), call.adds(0) || done > 0}, scratch);
    done = end;
  };
  for (Index sample = 0; tied && sample < call.context.samples; ++sample) {
    const std::span tokens = tokens_in(embedded[1].row(sample));
    // A longer product is quicker, so it stops only where the embedding has something to add.
    if (std::ranges::none_of(tokens, [&](Index token) { return tied->takes(token); })) continue;
    add_head_until((sample + 1) * dlogits.rows / call.context.samples);
    add_tokens(call, *tied, tokens, embedded[0].row(sample).floats());
  }
  add_head_until(dlogits.rows);
}

bool is_token_table(const Graph& graph, TensorId weight) {
  for (const OpId id : graph.nodes().ids()) {
    const Graph::Node& node = graph.nodes()[id];
    if (std::ranges::count(node.inputs, weight) > 0 &&
        std::any_cast<Embedding>(&node.op.attributes) != nullptr)
      return true;
  }
  return false;
}

Op head_gradient() { return HeadGradient{}; }

TensorId embedding(Graph& graph, TensorId tokens, Tiles table, std::optional<Index> padding) {
  const Index length = graph.type(tokens).shape.elements();
  std::vector<TensorId> so_far;
  for_each_tile(graph, table, [&](TensorId id, TableTile tile) {
    so_far.insert(so_far.begin(), {tokens, id});
    so_far = {graph.compute(Embedding{tile, padding.value_or(-1)}, so_far, {length, tile.width})};
  });
  return so_far.at(0);
}

TypedTokens split_ids(Graph& graph, TensorId ids, Index vocabulary) {
  const std::vector outputs = graph.apply(SplitIds{static_cast<std::int32_t>(vocabulary)}, {ids},
                                          {{graph.type(ids)}, {graph.type(ids)}});
  return {outputs[0], outputs[1]};
}

TensorId projection(Graph& graph, TensorId x, Tiles table, std::optional<float> soft_cap) {
  std::vector<TensorId> parts;
  for_each_tile(graph, table, [&](TensorId id, TableTile) {
    parts.push_back(linear(graph, x, id, std::nullopt));
  });
  std::ranges::reverse(parts);
  x = parts.size() == 1 ? parts[0] : concat(graph, parts, graph.type(x).shape.rank() - 1);
  if (!soft_cap) return x;
  x = activation(graph, scale(graph, x, 1 / *soft_cap), kernels::Activation::Tanh);
  return scale(graph, x, *soft_cap);
}

}  // namespace snug::ops
