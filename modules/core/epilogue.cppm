module;
#include <span>

export module snug.core:epilogue;

import :bytes;

export namespace snug {

/// y[i] = f(a[i], b[i]) for i < n, on the calling thread. A function of one input ignores b.
using Pointwise = void (*)(const float* a, const float* b, float* y, Index n);

/// The pointwise ops that were fused into a kernel. It applies them to each run of its output as
/// soon as that is written, while it is still in the cache.
struct Epilogue {
  /// Arrays shaped like the output, of which one is the output itself.
  struct Step {
    Pointwise function;
    const float* a;
    const float* b;
  };

  float* output = nullptr;
  std::span<const Step> steps;

  void apply(Index first, Index count) const {
    for (const Step& step : steps)
      step.function(step.a + first, step.b + first, output + first, count);
  }

  /// The first other array that it reads, or null.
  const float* operand() const {
    for (const Step& step : steps)
      if (step.a != step.b) return step.a == output ? step.b : step.a;
    return nullptr;
  }
};

}  // namespace snug
