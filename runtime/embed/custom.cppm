// Layers that the host computes; see docs/guide/embedding.md.
module;
#include <cstdint>
#include <functional>
#include <optional>
#include <snug/layer_call.hpp>
#include <string>
#include <vector>

export module snug.embed:custom;

import snug.core;

export namespace snug {

/// Its functions may run more than once for a micro-batch, and must give the same bits each time.
struct CustomLayer {
  /// Its starting values are normal, from the run's seed.
  struct Weight {
    std::string name;
    Shape shape;
    float mean = 0;
    float deviation = 0;
  };

  std::string type = "custom";  ///< for reports, and for strategies that go by type
  std::optional<Shape> output;  ///< of one sample; by default that of the first input
  std::vector<Weight> weights;
  std::function<void(const LayerCall&)> forward;
  std::function<void(const LayerCall&)> backward;

  // What backward does not read need not be kept for it.
  bool backward_reads_inputs = true;
  bool backward_reads_output = false;
  bool mixes_samples = false;  ///< so that a batch is never split unasked
  /// Of one sample going forward; backward counts double. None has both functions timed.
  std::optional<double> flops;
  /// The most that either function allocates. By default, one temporary of an array that it writes.
  std::function<Bytes(Index samples)> temporary_bytes;
};

struct GradientCheckOptions {
  float least = -1;  ///< the range of the inputs and weights that it tries
  float most = 1;
  double tolerance = 1e-2;
  std::uint64_t seed = 0;
};

struct GradientCheck {
  bool passed = true;
  double worst_error = 0;  ///< relative
  std::string message;     ///< names the first fault, or the worst element
};

/// Compares `backward` with central differences of `forward`, on random samples of those shapes. It
/// also checks that both repeat exactly, and that samples do not affect each other.
GradientCheck check_gradients(const CustomLayer& layer, const std::vector<Shape>& inputs,
                              const GradientCheckOptions& options = {});

}  // namespace snug
