// Attention in generation reads the cache where it lies. No sum depends on which other tokens come
// at the same time.
module;
#include <algorithm>
#include <cstddef>

#include "simd/table.hpp"

module snug.kernels;

import :factors;

namespace snug::kernels {
namespace {

/// The queries that share one pass over a head's keys and values.
constexpr Index step_queries = 5 * simd::float_strip_rows;

/// Enough for all that a step of queries sees.
Index cache_rows(const Attention& shape) {
  return std::min(shape.length, shape.window + step_queries);
}

Index score_stride(Index keys) { return odd_lines(keys + simd::widest_vector); }

/// A step of queries of one head.
struct CachedStep {
  const simd::Table& simd;
  const Attention& shape;
  Index first_query;
  Matrix queries;
  Index first_key = shape.first_seen(first_query);
  Index keys = first_query + queries.rows - first_key;

  /// Calls `body(column, rows)` for the rows of the `cached` keys or values that the step sees.
  /// They are two runs where the ring wraps around.
  void for_runs(const Matrix& cached, const auto& body) const {
    for (Index done = 0, count = 0; done < keys; done += count) {
      const Index row = (first_key + done) % cached.rows;
      count = std::min(keys - done, cached.rows - row);
      body(done, cached.row_range(row, count));
    }
  }

  void attend(const Matrix& cached_keys, const Matrix& cached_values, const Matrix& y,
              Scratch scratch) const {
    const Index stride = score_stride(keys);
    const Matrix weights =
        Matrix::of(scratch.floats(queries.rows * stride), queries.rows, keys, stride);
    std::fill_n(weights.row(0), queries.rows * stride, 0.0F);
    for_runs(cached_keys, [&](Index column, const Matrix& run) {
      simd.unpacked_product({queries.rows, queries.row(0), queries.row_stride,
                             factor(run.transposed()), weights.row(0) + column, stride});
    });
    for (Index row = 0; row < queries.rows; ++row) softmax(first_query + row, weights.row(row));
    const Products products{simd.exact};
    for_runs(cached_values, [&](Index column, const Matrix& run) {
      products.multiply(weights.column_range(column, run.rows),
                        {run.row(0), products.panel_columns, run.row_stride}, y, column > 0);
    });
  }

  void softmax(Index query, float* scores) const {
    const Index hidden = shape.first_seen(query) - first_key;
    const Index visible = query + 1 - first_key - hidden;
    simd.masked_softmax({scores + hidden, shape.scale, visible, align_up(visible, simd.lanes)});
    std::fill_n(scores, hidden, 0.0F);
    std::fill(scores + hidden + visible, scores + keys, 0.0F);
  }
};

}  // namespace

// The last row of values is read up to a whole vector.
Index cache_floats(const Attention& shape) {
  return cache_rows(shape) * 2 * shape.key_width() + simd::widest_vector;
}

void attend_cached(const Cpu& cpu, const Attention& shape, Index first, const Matrix& qkv,
                   float* cache, const Matrix& y, Scratch scratch) {
  const Index kept = 2 * shape.key_width();
  const Matrix cached = Matrix::of(cache, cache_rows(shape), kept, kept);
  const Index size = shape.head_width;
  for (Index done = 0; done < qkv.rows; done += step_queries) {
    const Index count = std::min(step_queries, qkv.rows - done);
    for (Index token = done; token < done + count; ++token)
      std::copy_n(qkv.row(token) + shape.width(), kept, cached.row((first + token) % cached.rows));
    const Index seen = std::min(first + done + count, shape.window);
    split(cpu, shape.heads, count * seen * size, [&](Part part) {
      for (Index head = part.begin; head < part.end; ++head) {
        const Index key = head / shape.group * size;
        CachedStep{routines(cpu), shape, first + done,
                   qkv.row_range(done, count).column_range(head * size, size)}
            .attend(cached.column_range(key, size),
                    cached.column_range(shape.key_width() + key, size),
                    y.row_range(done, count).column_range(head * size, size),
                    scratch.of_thread(part.index));
      }
    });
  }
}

Bytes cached_attention_thread_scratch(const Attention& shape) {
  return Scratch::bytes_for(std::min(step_queries, shape.length) * score_stride(cache_rows(shape)));
}

}  // namespace snug::kernels
