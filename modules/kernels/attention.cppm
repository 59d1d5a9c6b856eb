module;
#include <algorithm>
#include <cstdint>

export module snug.kernels:attention;

import snug.core;
import :elementwise;
import :memory;

export namespace snug::kernels {

inline constexpr Index no_window = INT32_MAX;

/// Causal self-attention from qkv [samples, length, heads + 2 key heads, head_width], which holds
/// the queries, the keys and the values, to y [samples, length, heads, head_width]. A thread holds
/// the scores of a few queries of one head at a time, and the gradient computes them again.
struct Attention {
  Index length;
  Index heads;
  Index head_width;
  float scale;
  Index group = 1;           ///< consecutive heads that share their keys and values
  Index window = no_window;  ///< a query sees so many keys, of which the last is its own

  Index width() const { return heads * head_width; }
  Index key_width() const { return width() / group; }
  Index packed_width() const { return width() + 2 * key_width(); }
  Index first_seen(Index query) const { return std::max<Index>(0, query + 1 - window); }
  Index most_seen() const { return std::min(length, window); }
};

/// `log_sums` is [samples, heads, length]: the logarithm of each softmax's denominator.
void attend(const Cpu& cpu, const Attention& shape, const Dropout& dropout, Index samples,
            const float* qkv, float* y, float* log_sums, Scratch scratch);

struct Attended {
  const float* qkv;
  const float* y;
  const float* log_sums;
  const float* dy;
};

void attention_gradient(const Cpu& cpu, const Attention& shape, const Dropout& dropout,
                        Index samples, const Attended& of, float* dqkv, Scratch scratch);

/// The whole length, or a little more than the window. Later tokens then replace the earliest.
Index cache_rows(const Attention& shape);

/// For `count` more tokens of one sequence, from position `first`. Their keys and values join the
/// earlier ones in `cache`, which is [cache_rows, 2 key heads, head_width].
void attend_cached(const Cpu& cpu, const Attention& shape, Index first, Index count,
                   const float* qkv, float* cache, float* y, Scratch scratch);

Bytes attention_thread_scratch(const Attention& shape);
Bytes attention_gradient_thread_scratch(const Attention& shape);

}  // namespace snug::kernels
