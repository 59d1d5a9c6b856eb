module;
#include <cstdint>

export module snug.kernels:loss;

import snug.core;

// Each loss scores the rows of x, [rows, width]. Its gradient is that of the sum of the losses,
// and may have the address of x.
export namespace snug::kernels {

struct Score {
  float loss;
  float hits;  ///< the targets predicted correctly
};

void cross_entropy(const Cpu& cpu, Index rows, Index width, const float* x,
                   const std::int32_t* targets, Score* scores);
void cross_entropy_gradient(const Cpu& cpu, Index rows, Index width, const float* x,
                            const std::int32_t* targets, float* dx);

/// Losses with one target per element.
enum class Discrepancy : std::uint8_t { SquaredError, Logistic };

/// Where each column of a squared error was multiplied by one of `factors`, its score is in the
/// units from before that.
void discrepancy(const Cpu& cpu, Discrepancy kind, Index rows, Index width, const float* x,
                 const float* targets, Score* scores, const float* factors = nullptr);
void discrepancy_gradient(const Cpu& cpu, Discrepancy kind, Index n, const float* x,
                          const float* targets, float* dx);

}  // namespace snug::kernels
