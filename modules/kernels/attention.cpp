// Queries go a few at a time, against only the keys that one of them may see. So hardly any of what
// the causal mask or a window hides is computed. The gradient goes block by block, as in
// FlashAttention (Dao et al., 2022), and needs the same scratch at any length.
module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>

#include "simd/table.hpp"

module snug.kernels;

import :factors;

namespace snug::kernels {
namespace {

constexpr Index block_queries = 96;
constexpr Index block_keys = 2 * block_queries;
/// Under a window, the forward pass packs only the keys that so many queries see.
constexpr Index run_queries = 2 * block_queries;

/// The products of one head, and the sizes of their scratch.
struct HeadProducts : Products {
  const Cpu& cpu;
  const Attention& shape;
  Index step_queries = per_word == 1 ? 2 * strip_rows : strip_rows;
  /// Rows of scores are worked on up to a whole vector or tile, which is quicker than a part.
  Index score_unit = per_word == 1 ? routines(cpu).lanes : panel_columns;

  /// Without bf16 instructions, rounding the weights would only cost time.
  static HeadProducts of(const Cpu& cpu, const Attention& shape) {
    return {{cpu.multiplies_pairs() ? multiplier_of(cpu) : routines(cpu).exact}, cpu, shape};
  }

  /// The most that the forward pass packs at a time.
  Index run_keys() const {
    return std::min(shape.length, shape.window + run_queries + simd::widest_panel);
  }
  Index score_stride(Index keys) const { return odd_lines(align_up(keys, score_unit)); }
  Bytes score_bytes(Index queries, Index keys) const {
    return Scratch::bytes_for(std::min(queries, shape.length) *
                              score_stride(std::min(keys, shape.length)));
  }
  /// For that many of a head's vectors, transposed or not.
  Bytes packed_bytes(Index vectors) const {
    const Index count = std::min(vectors, shape.length);
    return Scratch::bytes_for(
        std::max(panels_words(count, shape.head_width), panels_words(shape.head_width, count)));
  }
  /// In bf16: the space for packing any left factor, and that for a step's vectors as floats.
  Index left_words() const {
    if (!cpu.is_bf16()) return 0;
    const Index vectors = strips_words(step_queries, shape.head_width);
    if (per_word == 1) return vectors;
    return std::max({vectors, strips_words(step_queries, run_keys()),
                     strips_words(std::min(block_keys, shape.length), block_queries)});
  }
  Index vector_floats() const { return cpu.is_bf16() ? step_queries * shape.head_width : 0; }
  Bytes conversion_bytes() const {
    return Scratch::bytes_for(left_words()) + Scratch::bytes_for(vector_floats());
  }
};

/// Where a query's scores start. At a whole panel, each key has the same lane however the queries
/// were cut into runs, so the sums are the same too.
Index first_scored(const Attention& shape, Index query) {
  return shape.first_seen(query) / simd::widest_panel * simd::widest_panel;
}

/// Some consecutive queries' scores against some consecutive keys.
struct Scores {
  Matrix values;
  Index first_query;
  Index first_key;
  bool causal;

  Index visible(Index row) const {
    return causal ? std::min(values.columns, first_query + row + 1 - first_key) : values.columns;
  }

  /// Those rows, as far as the last of them sees.
  Scores rows(Index first, Index count) const {
    return {values.row_range(first, count).column_range(0, visible(first + count - 1)),
            first_query + first, first_key, causal};
  }
};

/// One head of one sequence, on one thread.
struct Head {
  const HeadProducts& products;
  Index sample;
  Index index;
  simd::Mask mask;
  Scratch scratch;
  const Attention& shape = products.shape;
  Index length = shape.lengths ? shape.lengths[sample] : shape.length;
  const simd::Table& simd = routines(products.cpu);
  float* left_space = scratch.floats(products.left_words());
  float* vector_space = scratch.floats(products.vector_floats());

  /// Its part of the tokens' queries or outputs, or of their gradients.
  Matrix own(const Matrix& tokens) const { return part(tokens, index * shape.head_width); }
  Matrix keys(const Matrix& qkv) const {
    return part(qkv, shape.width() + index / shape.group * shape.head_width);
  }
  Matrix values(const Matrix& qkv) const {
    return keys(qkv.column_range(shape.key_width(), qkv.columns - shape.key_width()));
  }
  Matrix part(const Matrix& tokens, Index column) const {
    return tokens.row_range(sample * shape.length, shape.length)
        .column_range(column, shape.head_width);
  }
  void clear_padding(const Matrix& of) const {
    for (Index row = length; row < shape.length; ++row)
      std::fill_n(of.row_range(row, 1).data, bytes_of(of.dtype, of.columns), std::byte{});
  }
  /// The key after the last that a query before `end` sees.
  Index seen_before(Index end) const { return shape.causal ? end : length; }
  Index first_log_sum() const { return (sample * shape.heads + index) * shape.length; }

  simd::Panels pack(const Matrix& b) {
    return products.pack_right(b, scratch.floats(products.panels_words(b.rows, b.columns)));
  }
  void multiply(const Matrix& a, simd::Panels b, const Matrix& c, bool add = false) const {
    products.multiply(a, b, c, add, left_space);
  }

  Scores scores(Index first_query, Index queries, Index first_key, Index count) {
    const Index stride = products.score_stride(count);
    return {Matrix::of(scratch.floats(queries * stride), queries, count, stride), first_query,
            first_key, shape.causal};
  }

  Index padded(const Scores& of) const { return align_up(of.values.columns, products.score_unit); }

  /// A head's vectors are too far apart for the processor to guess, so some are fetched `ahead`.
  void score(const Matrix& vectors, simd::Panels against, const Scores& to,
             std::initializer_list<simd::Region> ahead) const {
    products.multiply(vectors, against, to.values.column_range(0, padded(to)), false, left_space,
                      ahead);
  }
  simd::Region step_at(Index first, const Matrix& tokens) const {
    return region_of(own(tokens).row_range(first, std::min(products.step_queries, length - first)));
  }

  /// It also hides the keys before the window.
  simd::ScoreRow masked(const Scores& of, Index row) const {
    const Index hidden = shape.first_seen(of.first_query + row) - of.first_key;
    std::fill_n(of.values.row(row), std::clamp<Index>(hidden, 0, of.values.columns),
                -std::numeric_limits<float>::infinity());
    return {of.values.row(row), shape.scale, of.visible(row), padded(of)};
  }

  void drop(const Scores& of) const {
    simd::Mask row_mask = mask;
    for (Index row = 0; row < of.values.rows && mask.drop_probability > 0; ++row) {
      // Numbered among the keys that are seen, so that padding a sample changes none of its masks.
      const Index query = of.first_query + row;
      const Index earlier = shape.causal ? query * (query + 1) / 2 : query * length;
      row_mask.first_index = static_cast<std::uint32_t>(earlier + of.first_key);
      simd.dropout(of.values.row(row), of.values.row(row), of.values.columns, row_mask);
    }
  }

  /// For the queries from `start` to `end`.
  void attend(Index start, Index end, const Matrix& qkv, const Matrix& y, float* log_sums) const {
    Head run = *this;  // for its scratch
    const Index base = first_scored(shape, start);
    const Index seen = seen_before(end) - base;
    const simd::Panels packed_keys = run.pack(keys(qkv).row_range(base, seen).transposed());
    const simd::Panels packed_values = run.pack(values(qkv).row_range(base, seen));
    for (Index first = start; first < end; first += products.step_queries) {
      Head step = run;
      const Index count = std::min(products.step_queries, end - first);
      const Index key = first_scored(shape, first);
      const Scores weights = step.scores(first, count, key, seen_before(first + count) - key);
      score(own(qkv).row_range(first, count), products.from(packed_keys, 0, key - base), weights,
            {step_at(first, y), step_at(first + count, qkv)});
      for (Index row = 0; row < count; ++row)
        log_sums[first_log_sum() + first + row] = simd.masked_softmax(masked(weights, row));
      drop(weights);
      const Matrix result = own(y).row_range(first, count);
      const Matrix sums = y.dtype == DType::F32
                              ? result
                              : Matrix::of(vector_space, count, result.columns, result.columns);
      multiply(weights.values, products.from(packed_values, key - base, 0), sums);
      if (y.dtype != DType::F32) convert(products.cpu, sums, result);
    }
  }
};

/// A head's backward pass, for one block of its keys.
class KeyBlock {
 public:
  KeyBlock(const Head& head, const Attended& of, const Matrix& dqkv, Index first)
      : head_(head),
        of_(of),
        dqkv_(dqkv),
        first_(first),
        count_(std::min(block_keys, head.length - first)),
        transposed_keys_(head_.pack(keys(of.qkv).transposed())),
        keys_(head_.pack(keys(of.qkv))),
        transposed_values_(head_.pack(values(of.qkv).transposed())) {}

  /// Takes each step of queries in which one sees one of these keys.
  void take_queries() const {
    const Index end = std::min(head_.length, align_up(first_ + count_ - 1 + shape_.window, step_));
    for (Index query = shape_.causal ? first_ : 0; query < end; query += block_queries)
      take_block(query, std::min(block_queries, end - query));
  }

 private:
  void take_block(Index start, Index count) const {
    Head head = head_;  // for its scratch
    const Matrix queries = head.own(of_.qkv).row_range(start, count);
    const Matrix dy = head.own(of_.dy).row_range(start, count);
    const Scores weights = head.scores(start, count, first_, count_);
    const Scores dscores = head.scores(start, count, first_, count_);
    for (Index row = 0; row < count; row += step_) {
      const Index rows = std::min(step_, count - row);
      differentiate(queries.row_range(row, rows), dy.row_range(row, rows), weights.rows(row, rows),
                    dscores.rows(row, rows));
    }
    gather(weights, head.pack(dy), values(dqkv_));
    gather(dscores, head.pack(queries), keys(dqkv_));
  }

  Matrix keys(const Matrix& qkv) const { return head_.keys(qkv).row_range(first_, count_); }
  Matrix values(const Matrix& qkv) const { return head_.values(qkv).row_range(first_, count_); }

  /// Fills in both kinds of scores, and adds to the gradient of the queries.
  void differentiate(const Matrix& queries, const Matrix& dy, const Scores& weights,
                     const Scores& dscores) const {
    const simd::Table& simd = head_.simd;
    const Cpu& cpu = head_.products.cpu;
    const Matrix y = head_.own(of_.y).row_range(weights.first_query, dy.rows);
    const FloatRuns outputs(cpu, y.data, y.dtype, head_.vector_space);
    const FloatRuns gradients(cpu, dy.data, dy.dtype, head_.left_space);
    const Index first = weights.first_query;
    const Index next = first + queries.rows;
    head_.score(queries, transposed_keys_, weights,
                {head_.step_at(first, of_.y), head_.step_at(first, dqkv_)});
    head_.score(dy, transposed_values_, dscores,
                {head_.step_at(next, of_.qkv), head_.step_at(next, of_.dy)});
    head_.drop(dscores);
    const float* log_sums = of_.log_sums + head_.first_log_sum() + weights.first_query;
    for (Index row = 0; row < queries.rows; ++row) {
      const float expected = simd.dot(gradients.read(row * dy.row_stride, dy.columns),
                                      outputs.read(row * y.row_stride, y.columns), y.columns);
      simd.masked_softmax_gradient(head_.masked(weights, row), log_sums[row], expected,
                                   dscores.values.row(row));
    }
    head_.drop(weights);
    head_.multiply(dscores.values, keys_,
                   head_.own(dqkv_).row_range(weights.first_query, queries.rows),
                   shape_.first_seen(weights.first_query) < first_);
  }

  /// Adds to each key's row of `sums` the `vectors` of the queries that see it, weighted.
  void gather(const Scores& by, simd::Panels vectors, const Matrix& sums) const {
    const Matrix weights = by.values.transposed();
    const bool follows_a_head = head_.index % shape_.group > 0;
    if (!shape_.causal) {
      head_.multiply(weights, vectors, sums, follows_a_head || by.first_query > 0);
      return;
    }
    const Index earlier = std::min(by.first_query - first_, count_);
    head_.multiply(weights.row_range(0, earlier), vectors, sums.row_range(0, earlier), true);
    // The rest are among these queries' own tokens, and no query before has reached them.
    for (Index row = 0; row < by.values.rows && earlier + row < count_; row += step_) {
      const Index count = std::min(step_, by.values.rows - row);
      head_.multiply(
          weights.row_range(earlier + row, count).column_range(row, by.values.rows - row),
          head_.products.from(vectors, row, 0), sums.row_range(earlier + row, count),
          follows_a_head);
    }
  }

  Head head_;
  const Attention& shape_ = head_.shape;
  Index step_ = head_.products.step_queries;
  Attended of_;
  Matrix dqkv_;
  Index first_;
  Index count_;
  simd::Panels transposed_keys_;
  simd::Panels keys_;
  simd::Panels transposed_values_;
};

/// Calls `body(head)` for each head of each sample. One thread takes each run of `group` heads.
template <class Body>
void for_heads(const HeadProducts& products, const Dropout& dropout, Index tokens, Index group,
               Scratch scratch, Body body) {
  const Attention& shape = products.shape;
  const Index runs = tokens / shape.length * shape.heads / group;
  split(products.cpu, runs, group * shape.length * shape.most_seen(), [&](Part part) {
    for (Index index = part.begin * group; index < part.end * group; ++index) {
      const Index sample = index / shape.heads;
      const Index head = index % shape.heads;
      const simd::Mask mask{dropout.key_of(sample).fork(head).bits(), 0, dropout.probability};
      body(Head{products, sample, head, mask, scratch.of_thread(part.index)});
    }
  });
}

}  // namespace

void attend(const Cpu& cpu, const Attention& shape, const Dropout& dropout, const Matrix& qkv,
            const Matrix& y, float* log_sums, Scratch scratch) {
  const auto products = HeadProducts::of(cpu, shape);
  const Index run = products.run_keys() < shape.length ? run_queries : shape.length;
  for_heads(products, dropout, qkv.rows, 1, scratch, [&](const Head& head) {
    for (Index first = 0; first < head.length; first += run)
      head.attend(first, std::min(first + run, head.length), qkv, y, log_sums);
    head.clear_padding(head.own(y));
  });
}

void attention_gradient(const Cpu& cpu, const Attention& shape, const Dropout& dropout,
                        const Attended& of, const Matrix& dqkv, Scratch scratch) {
  for_heads(HeadProducts::of(cpu, shape), dropout, dqkv.rows, shape.group, scratch,
            [&](const Head& head) {
              for (Index key = 0; key < head.length; key += block_keys)
                KeyBlock(head, of, dqkv, key).take_queries();
              for (const Matrix& part : {head.own(dqkv), head.keys(dqkv), head.values(dqkv)})
                head.clear_padding(part);
            });
}

Bytes attention_thread_scratch(const Cpu& cpu, const Attention& shape) {
  const auto products = HeadProducts::of(cpu, shape);
  return products.conversion_bytes() + 2 * products.packed_bytes(products.run_keys()) +
         products.score_bytes(products.step_queries, products.run_keys());
}

Bytes attention_gradient_thread_scratch(const Cpu& cpu, const Attention& shape) {
  const auto products = HeadProducts::of(cpu, shape);
  return products.conversion_bytes() + 3 * products.packed_bytes(block_keys) +
         2 * products.packed_bytes(block_queries) +
         2 * products.score_bytes(block_queries, block_keys);
}

}  // namespace snug::kernels
