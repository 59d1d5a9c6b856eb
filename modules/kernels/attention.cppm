module;
#include <algorithm>
#include <cstdint>

export module snug.kernels:attention;

import snug.core;
import :elementwise;
import :matrix;
import :memory;

export namespace snug::kernels {

inline constexpr Index no_window = INT32_MAX;

/// Self-attention from qkv [samples, length, heads + 2 key heads, head_width], which holds
/// the queries, the keys and the values, to y [samples, length, heads, head_width]. A thread holds
/// the scores of a few queries of one head at a time, and the gradient computes them again.
struct Attention {
  Index length;
  Index heads;
  Index head_width;
  float scale;
  Index group = 1;           ///< consecutive heads that share their keys and values
  Index window = no_window;  ///< a query sees so many keys, of which the last is its own
  bool causal = true;        ///< if not, a query sees its whole sequence, and there is no window
  /// Of each sequence without its padding, if it is not causal and has any. Padding gives zeros.
  const Index* lengths = nullptr;

  Index width() const { return heads * head_width; }
  Index key_width() const { return width() / group; }
  Index packed_width() const { return width() + 2 * key_width(); }
  Index first_seen(Index query) const { return std::max<Index>(0, query + 1 - window); }
  Index most_seen() const { return std::min(length, window); }
};

/// `log_sums` is [samples, heads, length]: the logarithm of each softmax's denominator. The
/// matrices have a row for each token.
void attend(const Cpu& cpu, const Attention& shape, const Dropout& dropout, const Matrix& qkv,
            const Matrix& y, float* log_sums, Scratch scratch);

struct Attended {
  Matrix qkv;
  Matrix y;
  const float* log_sums;
  Matrix dy;
};

/// `dqkv` must be F32, since it is summed in place.
void attention_gradient(const Cpu& cpu, const Attention& shape, const Dropout& dropout,
                        const Attended& of, const Matrix& dqkv, Scratch scratch);

Bytes attention_thread_scratch(const Cpu& cpu, const Attention& shape);
Bytes attention_gradient_thread_scratch(const Cpu& cpu, const Attention& shape);

/// A cache holds the keys and values of the whole length, or of a little more than the window.
/// Later tokens then replace the earliest.
Index cache_floats(const Attention& shape);

/// For more tokens of one sequence, from position `first`, all in F32. Their keys and values join
/// the earlier ones in `cache`.
void attend_cached(const Cpu& cpu, const Attention& shape, Index first, const Matrix& qkv,
                   float* cache, const Matrix& y, Scratch scratch);

Bytes cached_attention_thread_scratch(const Attention& shape);

}  // namespace snug::kernels
