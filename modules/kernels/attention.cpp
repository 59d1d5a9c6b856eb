// Queries go a few at a time, against only the keys that one of them may see. So hardly any of what
// the causal mask or a window hides is computed. The gradient goes block by block, as in
// FlashAttention (Dao et al., 2022), and needs the same scratch at any length.
module;
#include <algorithm>
#include <cstdint>
#include <limits>

#include "simd/table.hpp"

module snug.kernels;

import :factors;

namespace snug::kernels {
namespace {

constexpr Index step_queries = 2 * simd::strip_rows;
constexpr Index block_queries = 8 * step_queries;
constexpr Index block_keys = 2 * block_queries;
constexpr Index run_queries = 2 * block_queries;

/// Calls `body(first, count)` for runs of queries, each of which sees no more than a cache holds.
void in_query_runs(const Attention& shape, Index queries, const auto& body) {
  const Index most = cache_rows(shape) < shape.length ? run_queries : queries;
  for (Index first = 0; first < queries; first += most)
    body(first, std::min(most, queries - first));
}

/// Where a query's scores start. At a whole panel, each key has the same lane however the queries
/// were cut into runs, so the sums are the same too.
Index first_scored(const Attention& shape, Index query) {
  return shape.first_seen(query) / simd::widest_panel * simd::widest_panel;
}

/// An odd number of cache lines, so that a column of scores spreads over the cache's sets.
Index score_stride(Index keys) {
  return (divide_up(keys, simd::widest_vector) | 1) * simd::widest_vector;
}

Bytes score_bytes(const Attention& shape, Index queries, Index keys) {
  return Scratch::bytes_for(std::min(queries, shape.length) *
                            score_stride(std::min(keys, shape.length)));
}

/// For that many of a head's vectors, transposed or not.
Bytes packed_bytes(const Attention& shape, Index vectors) {
  const Index count = std::min(vectors, shape.length);
  return Scratch::bytes_for(
      std::max(panel_floats(count, shape.head_width), panel_floats(shape.head_width, count)));
}

/// Some consecutive queries' scores against some consecutive keys.
struct Scores {
  Matrix<float> values;
  Index first_query;
  Index first_key;

  Index visible(Index row) const {
    return std::min(values.columns, first_query + row + 1 - first_key);
  }

  /// Those rows, as far as the last of them sees.
  Scores rows(Index first, Index count) const {
    return {values.row_range(first, count).column_range(0, visible(first + count - 1)),
            first_query + first, first_key};
  }
};

/// The packed keys and values of consecutive tokens.
struct PackedTokens {
  simd::Panels keys;
  simd::Panels values;
  Index first;

  /// `token` must start a panel.
  PackedTokens from(Index token) const {
    PackedTokens rest{keys, values, token};
    rest.keys.data += (token - first) / keys.depth_stride * keys.panel_stride;
    rest.values.data += (token - first) * values.depth_stride;
    return rest;
  }
};

/// One head of one sequence, on one thread.
struct Head {
  const simd::Table& simd;
  const Attention& shape;
  Index index;
  simd::Mask mask;
  Scratch scratch;

  /// Its columns of a sequence's vectors, each of which is `width` long.
  template <class T>
  Matrix<T> own(T* vectors, Index width) const {
    return {vectors + index * shape.head_width, shape.length, shape.head_width, width};
  }
  /// Likewise, of keys or values.
  template <class T>
  Matrix<T> shared(T* vectors, Index width) const {
    return {vectors + index / shape.group * shape.head_width, shape.length, shape.head_width,
            width};
  }

  simd::Panels pack(Matrix<const float> matrix, float scale = 1) {
    return pack_panels(simd, matrix, scale,
                       scratch.floats(panel_floats(matrix.rows, matrix.columns)));
  }

  Scores scores(Index first_query, Index queries, Index first_key, Index keys) {
    const Index stride = score_stride(keys);
    return {{scratch.floats(queries * stride), queries, keys, stride}, first_query, first_key};
  }

  /// Rows of scores are worked on up to a whole vector, which is quicker than a part of one.
  Index padded(const Scores& of) const { return align_up(of.values.columns, simd.lanes); }

  void score(Matrix<const float> vectors, simd::Panels against, const Scores& to) const {
    multiply(simd, vectors, against, to.values.column_range(0, padded(to)));
  }

  void hide_before_window(const Scores& of, Index row) const {
    const Index hidden = shape.first_seen(of.first_query + row) - of.first_key;
    std::fill_n(of.values.row(row), std::clamp<Index>(hidden, 0, of.values.columns),
                -std::numeric_limits<float>::infinity());
  }

  void drop(const Scores& of) const {
    simd::Mask row_mask = mask;
    for (Index row = 0; row < of.values.rows && mask.drop_probability > 0; ++row) {
      // Numbered within the causal triangle, so that padding a sample changes none of its masks.
      const Index query = of.first_query + row;
      row_mask.first_index = static_cast<std::uint32_t>(query * (query + 1) / 2 + of.first_key);
      simd.dropout(of.values.row(row), of.values.row(row), of.values.columns, row_mask);
    }
  }

  /// Of the tokens from `first` to `end`, each of which has the row of its position modulo the
  /// rows.
  PackedTokens pack_tokens(Matrix<const float> keys, Matrix<const float> values, Index first,
                           Index end) {
    float* key_panels = scratch.floats(panel_floats(shape.head_width, end - first));
    float* value_panels = scratch.floats(panel_floats(end - first, shape.head_width));
    const PackedTokens packed{panels_at(simd, key_panels, shape.head_width),
                              panels_at(simd, value_panels, end - first), first};
    for (Index token = first, count = 0; token < end; token += count) {
      const Index row = token % keys.rows;
      count = std::min(end - token, keys.rows - row);
      const PackedTokens rest = packed.from(token);
      simd.pack_panels(factor(keys.row_range(row, count).transposed()), shape.scale,
                       key_panels + (rest.keys.data - key_panels), rest.keys.panel_stride);
      simd.pack_panels(factor(values.row_range(row, count)), 1,
                       value_panels + (rest.values.data - value_panels), rest.values.panel_stride);
    }
    return packed;
  }

  /// For the queries from position `start` on. `log_sums` may be null.
  void attend(Index start, Matrix<const float> queries, Matrix<const float> keys,
              Matrix<const float> values, Matrix<float> y, float* log_sums) const {
    Head run = *this;  // for its scratch
    const PackedTokens packed =
        run.pack_tokens(keys, values, first_scored(shape, start), start + queries.rows);
    for (Index first = 0; first < queries.rows; first += step_queries) {
      Head step = run;
      const Index count = std::min(step_queries, queries.rows - first);
      const PackedTokens seen = packed.from(first_scored(shape, start + first));
      const Scores weights =
          step.scores(start + first, count, seen.first, start + first + count - seen.first);
      score(queries.row_range(first, count), seen.keys, weights);
      for (Index row = 0; row < count; ++row) {
        hide_before_window(weights, row);
        const float log_sum =
            simd.masked_softmax(weights.values.row(row), weights.visible(row), padded(weights));
        if (log_sums) log_sums[first + row] = log_sum;
      }
      drop(weights);
      multiply(simd, weights.values.view(), seen.values, y.row_range(first, count));
    }
  }
};

/// A head's backward pass, for one block of its keys.
class KeyBlock {
 public:
  /// `of` and `dqkv` start at the head's sample.
  KeyBlock(const Head& head, const Attended& of, float* dqkv, Index first)
      : head_(head),
        of_(of),
        dqkv_(dqkv),
        first_(first),
        count_(std::min(block_keys, shape_.length - first)),
        transposed_keys_(head_.pack(keys(of.qkv).transposed(), shape_.scale)),
        keys_(head_.pack(keys(of.qkv), shape_.scale)),
        transposed_values_(head_.pack(values(of.qkv).transposed())) {}

  /// Takes each step of queries in which one sees one of these keys.
  void take_queries() const {
    const Index end =
        std::min(shape_.length, align_up(first_ + count_ - 1 + shape_.window, step_queries));
    for (Index query = first_; query < end; query += block_queries)
      take_block(query, std::min(block_queries, end - query));
  }

 private:
  void take_block(Index start, Index count) const {
    Head head = head_;  // for its scratch
    const Matrix<const float> queries =
        head.own(of_.qkv, shape_.packed_width()).row_range(start, count);
    const Matrix<const float> dy = head.own(of_.dy, shape_.width()).row_range(start, count);
    const Scores weights = head.scores(start, count, first_, count_);
    const Scores dscores = head.scores(start, count, first_, count_);
    for (Index row = 0; row < count; row += step_queries) {
      const Index rows = std::min(step_queries, count - row);
      differentiate(queries.row_range(row, rows), dy.row_range(row, rows), weights.rows(row, rows),
                    dscores.rows(row, rows));
    }
    gather(weights, head.pack(dy), values(dqkv_));
    gather(dscores, head.pack(queries, shape_.scale), keys(dqkv_));
  }

  template <class T>
  Matrix<T> keys(T* qkv) const {
    return head_.shared(qkv + shape_.width(), shape_.packed_width()).row_range(first_, count_);
  }
  template <class T>
  Matrix<T> values(T* qkv) const {
    return keys(qkv + shape_.key_width());
  }

  /// Fills in both kinds of scores, and adds to the gradient of the queries.
  void differentiate(Matrix<const float> queries, Matrix<const float> dy, const Scores& weights,
                     const Scores& dscores) const {
    const simd::Table& simd = head_.simd;
    head_.score(queries, transposed_keys_, weights);
    head_.score(dy, transposed_values_, dscores);
    head_.drop(dscores);
    for (Index row = 0; row < queries.rows; ++row) {
      const Index query = weights.first_query + row;
      const float expected =
          simd.dot(dy.row(row), head_.own(of_.y, shape_.width()).row(query), dy.columns);
      head_.hide_before_window(weights, row);
      simd.masked_softmax_gradient(of_.log_sums[head_.index * shape_.length + query], expected,
                                   weights.values.row(row), dscores.values.row(row),
                                   weights.visible(row), head_.padded(weights));
    }
    head_.drop(weights);
    multiply(simd, dscores.values.view(), keys_,
             head_.own(dqkv_, shape_.packed_width()).row_range(weights.first_query, queries.rows),
             shape_.first_seen(weights.first_query) < first_);
  }

  /// Adds to each key's row of `sums` the `vectors` of the queries that see it, weighted.
  void gather(const Scores& by, simd::Panels vectors, Matrix<float> sums) const {
    const Matrix<const float> weights = by.values.view().transposed();
    const Index earlier = std::min(by.first_query - first_, count_);
    multiply(head_.simd, weights.row_range(0, earlier), vectors, sums.row_range(0, earlier), true);
    // The rest are among these queries' own tokens, and no query before has reached them.
    for (Index row = 0; row < by.values.rows && earlier + row < count_; row += step_queries) {
      const Index count = std::min(step_queries, by.values.rows - row);
      multiply(head_.simd,
               weights.row_range(earlier + row, count).column_range(row, by.values.rows - row),
               vectors, sums.row_range(earlier + row, count), head_.index % shape_.group > 0);
      vectors.data += step_queries * vectors.depth_stride;
    }
  }

  Head head_;
  const Attention& shape_ = head_.shape;
  Attended of_;
  float* dqkv_;
  Index first_;
  Index count_;
  simd::Panels transposed_keys_;
  simd::Panels keys_;
  simd::Panels transposed_values_;
};

/// Calls `body(head, the first token of its sample)`. One thread takes each run of `group`
/// heads.
template <class Body>
void for_heads(const Cpu& cpu, const Attention& shape, const Dropout& dropout, Index samples,
               Index group, Scratch scratch, Body body) {
  split(cpu, samples * shape.heads / group, group * shape.length * shape.most_seen(),
        [&](Part part) {
          for (Index index = part.begin * group; index < part.end * group; ++index) {
            const Index sample = index / shape.heads;
            const Index head = index % shape.heads;
            const RandomKey key = dropout.key_of(sample).fork(head);
            body(Head{routines(cpu),
                      shape,
                      head,
                      {key.bits(), 0, dropout.probability},
                      scratch.of_thread(part.index)},
                 sample * shape.length);
          }
        });
}

}  // namespace

void attend(const Cpu& cpu, const Attention& shape, const Dropout& dropout, Index samples,
            const float* qkv, float* y, float* log_sums, Scratch scratch) {
  const Index width = shape.packed_width();
  for_heads(cpu, shape, dropout, samples, 1, scratch, [&](const Head& head, Index token) {
    const float* queries = qkv + token * width;
    const float* keys = queries + shape.width();
    in_query_runs(shape, shape.length, [&](Index first, Index count) {
      head.attend(first, head.own(queries, width).row_range(first, count), head.shared(keys, width),
                  head.shared(keys + shape.key_width(), width),
                  head.own(y + token * shape.width(), shape.width()).row_range(first, count),
                  log_sums + token * shape.heads + head.index * shape.length + first);
    });
  });
}

void attention_gradient(const Cpu& cpu, const Attention& shape, const Dropout& dropout,
                        Index samples, const Attended& of, float* dqkv, Scratch scratch) {
  for_heads(cpu, shape, dropout, samples, shape.group, scratch, [&](const Head& head, Index token) {
    const Attended sample{of.qkv + token * shape.packed_width(), of.y + token * shape.width(),
                          of.log_sums + token * shape.heads, of.dy + token * shape.width()};
    for (Index key = 0; key < shape.length; key += block_keys)
      KeyBlock(head, sample, dqkv + token * shape.packed_width(), key).take_queries();
  });
}

Index cache_rows(const Attention& shape) {
  return std::min(shape.length, align_up(shape.window + run_queries, simd::widest_panel));
}

void attend_cached(const Cpu& cpu, const Attention& shape, Index first, Index count,
                   const float* qkv, float* cache, float* y, Scratch scratch) {
  const Index rows = cache_rows(shape);
  const Index kept = 2 * shape.key_width();
  in_query_runs(shape, count, [&](Index done, Index run) {
    for (Index token = done; token < done + run; ++token)
      std::copy_n(qkv + token * shape.packed_width() + shape.width(), kept,
                  cache + (first + token) % rows * kept);
    for_heads(cpu, shape, {0, RandomKey(0), 0}, 1, 1, scratch, [&](const Head& head, Index) {
      head.attend(first + done, head.own(qkv, shape.packed_width()).row_range(done, run),
                  head.shared(cache, kept).row_range(0, rows).view(),
                  head.shared(cache + shape.key_width(), kept).row_range(0, rows).view(),
                  head.own(y, shape.width()).row_range(done, run), nullptr);
    });
  });
}

Bytes attention_thread_scratch(const Attention& shape) {
  const Index keys = cache_rows(shape) + simd::widest_panel;
  return 2 * packed_bytes(shape, keys) + score_bytes(shape, step_queries, keys);
}

Bytes attention_gradient_thread_scratch(const Attention& shape) {
  return 3 * packed_bytes(shape, block_keys) + 2 * packed_bytes(shape, block_queries) +
         2 * score_bytes(shape, block_queries, block_keys);
}

}  // namespace snug::kernels
