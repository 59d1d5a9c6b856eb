#include "harness.hpp"

namespace snug {
namespace {

constexpr Index heads = 4;
constexpr Index head_width = 5;
constexpr Index width = heads * head_width;
constexpr float scale = 0.375F;

/// Appends one head's output for one query.
void attend(const kernels::Attention& shape, const double* sample, Index head, Index query,
            Values& y) {
  const double* asking = sample + query * shape.packed_width() + head * head_width;
  Values sum(head_width);
  double total = 0;
  const Index end = shape.causal ? query + 1 : shape.length;
  for (Index position = shape.first_seen(query); position < end; ++position) {
    const double* key =
        sample + position * shape.packed_width() + width + head / shape.group * head_width;
    const double share = std::exp(scale * std::inner_product(key, key + head_width, asking, 0.0));
    total += share;
    for (Index c = 0; c < head_width; ++c) sum[c] += share * key[shape.key_width() + c];
  }
  for (const double value : sum) y.push_back(value / total);
}

OpCase attention_case(Index length, float dropout, Index group = 1,
                      Index window = kernels::no_window) {
  const kernels::Attention shape{length, heads, head_width, scale, group, window};
  OpCase test{{activation({length, shape.packed_width()})}, [=](Graph& graph, const Ids& in) {
                return ops::attention(graph, in[0], shape, dropout);
              }};
  if (dropout == 0)
    test.reference = [=](const OperandValues& in) {
      Values y;
      for (Index row = 0; row < samples * length; ++row)
        for (Index head = 0; head < heads; ++head)
          attend(shape, &in[0][row / length * length * shape.packed_width()], head, row % length,
                 y);
      return y;
    };
  return test;
}

TEST(Op, Attention) {
  for (const Index length : {1, 64, 129, 205}) check(attention_case(length, 0));
}

OpCase bidirectional_case(const std::vector<Index>& lengths, float dropout, Index group = 1) {
  const Index padded = std::ranges::max(lengths);
  const kernels::Attention shape{padded, heads, head_width, scale, group, kernels::no_window,
                                 false};
  OpCase test{.operands = {activation({padded, shape.packed_width()})},
              .build = [=](Graph& graph,
                           const Ids& in) { return ops::attention(graph, in[0], shape, dropout); },
              .lengths = lengths};
  if (dropout == 0)
    test.reference = [=](const OperandValues& in) {
      Values y;
      for (Index sample = 0; sample < samples; ++sample) {
        kernels::Attention own = shape;
        own.length = lengths[sample];
        for (Index row = 0; row < own.length * heads; ++row)
          attend(own, &in[0][sample * padded * shape.packed_width()], row % heads, row / heads, y);
        y.resize((sample + 1) * padded * width);
      }
      return y;
    };
  return test;
}

TEST(Op, AttentionInBothDirectionsLeavesOutPadding) {
  check(bidirectional_case({30, 1, 17, 29, 12}, 0));
  check(bidirectional_case({30, 1, 17, 29, 12}, 0.3F));
  // At the edges of the kernel's blocks of queries and of keys.
  check_on(bidirectional_case({205, 193, 192, 97, 96}, 0, 2),
           {2, kernels::supported_isas().back()});
}

TEST(Op, AttentionWithSharedKeys) {
  for (const Index group : {2, 4}) check(attention_case(70, 0, group));
  check_on(attention_case(401, 0, 2), {2, kernels::supported_isas().back()});
}

TEST(Op, AttentionInAWindow) {
  for (const Index window : {2, 13, 70}) check(attention_case(90, 0, 2, window));
  // At the edges of the kernel's steps, panels and blocks.
  for (const Index window : {2, 12, 64, 97, 193, 194})
    check_on(attention_case(470, 0, 2, window), {2, kernels::supported_isas().back()});
  check_on(attention_case(301, 0.3F, 1, 40), {2, kernels::supported_isas().back()});
}

TEST(Op, AWindowBoundsAttentionsWorkAndMemory) {
  const auto demand = [](Index length, Index window) {
    Graph graph(Cpu{});
    const kernels::Attention shape{length, heads, head_width, scale, 1, window};
    ops::attention(graph, graph.input("qkv", {{length, shape.packed_width()}}), shape, 0);
    return graph.demand(OpId{}, 1);
  };
  EXPECT_NEAR(demand(8000, 100).flops / demand(4000, 100).flops, 2, 0.02);
  EXPECT_EQ(demand(8000, 100).thread_scratch, demand(4000, 100).thread_scratch);
  EXPECT_EQ(demand(100, 100).flops, demand(100, kernels::no_window).flops);
  EXPECT_LT(kernels::cache_floats({100'000, 1, 1, scale, 1, 512}), 2 * 1024);
}

/// The outputs of one sequence, whose tokens come in those `pieces`.
Values attend_in_pieces(const kernels::Attention& shape, const Values& values,
                        const std::vector<Index>& pieces) {
  const Cpu cpu{.threads = 3, .isa = kernels::supported_isas().back()};
  const std::vector<float> qkv(values.begin(), values.end());
  std::vector<float> cache(kernels::cache_floats(shape));
  std::vector<float> y(shape.length * width);
  const Bytes per_thread = kernels::cached_attention_thread_scratch(shape);
  const Arena thread_scratch(cpu.threads * per_thread);
  for (Index first = 0; const Index count : pieces) {
    const auto rows_of = [&](const std::vector<float>& all, Index size) {
      return kernels::Matrix::of(&all[first * size], count, size, size);
    };
    kernels::attend_cached(cpu, shape, first, rows_of(qkv, shape.packed_width()), cache.data(),
                           rows_of(y, width),
                           kernels::Scratch({}, thread_scratch.bytes().data(), per_thread));
    first += count;
  }
  return {y.begin(), y.end()};
}

TEST(Op, CachedAttentionEqualsTheWholeSequencesInAnyPieces) {
  for (const Index window : {Index{1}, Index{64}, Index{100}, kernels::no_window}) {
    const kernels::Attention shape{700, heads, head_width, scale, 2, window};
    std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed)
    const Values values = normal_values(shape.length * shape.packed_width(), random);
    Values expected;
    for (Index row = 0; row < shape.length; ++row)
      for (Index head = 0; head < heads; ++head) attend(shape, values.data(), head, row, expected);
    const Values y = attend_in_pieces(shape, values, {3, 1, 130, 1, 500, 65});
    expect_close(y, expected);
    EXPECT_EQ(y, attend_in_pieces(shape, values, std::vector<Index>(shape.length, 1)));
  }
}

TEST(Op, AttentionWithDropout) {
  constexpr Index length = 70;
  check(attention_case(length, 0.3F));
  check_on(attention_case(301, 0.3F), {2, kernels::supported_isas().back()});

  // With all values 1, an output is the weight that survived: 1 on average, and not always.
  const Values y =
      OpRig(attention_case(length, 0.3F), Cpu{})
          .run({Values(samples * length * 3 * width, 1)}, Values(samples * length * width));
  EXPECT_NEAR(std::reduce(y.begin(), y.end()) / static_cast<double>(y.size()), 1, 0.03);
  EXPECT_LT(std::ranges::min(y), 0.7);
}

TEST(Op, AttentionHoldsNoWholeScoreMatrix) {
  const kernels::Attention shape{.length = 1024, .heads = 12, .head_width = 64};
  EXPECT_LT(kernels::attention_gradient_thread_scratch({}, shape),
            shape.length * shape.length * size_of(DType::F32) / 4);
}

}  // namespace
}  // namespace snug
