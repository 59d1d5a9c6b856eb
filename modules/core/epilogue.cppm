module;
#include <span>

export module snug.core:epilogue;

import :bytes;
import :tensor;

export namespace snug {

/// y[i] = f(a[i], b[i]) for i < n, on the calling thread. A function of one input ignores b.
using Pointwise = void (*)(const float* a, const float* b, float* y, Index n);

/// The pointwise ops that were fused into a kernel. It applies them to each run of its output as
/// soon as that is written, while it is still in the cache.
struct Epilogue {
  struct Step {
    Pointwise function;
    const TensorView* operand = nullptr;  ///< shaped like the output, if the function takes one
    bool operand_is_left = false;
  };

  std::span<const Step> steps;
};

}  // namespace snug
