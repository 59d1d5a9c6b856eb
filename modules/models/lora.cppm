module;
#include <string>
#include <string_view>
#include <vector>

export module snug.models:lora;

import snug.ops;
import :layers;

export namespace snug::nn {

/// Low-rank adaptation, as PEFT has it: a layer's weight W acts as W + scale B A, and only the A
/// and B are trained.
struct Lora {
  Index rank = 8;
  double alpha = 8;
  std::vector<std::string> targets;  ///< the names of linear layers, or their last parts

  float scale() const { return static_cast<float>(alpha / static_cast<double>(rank)); }
};

/// The weight W of "name.weight" has these beside it.
inline constexpr std::string_view lora_down = ".lora_A.weight";
inline constexpr std::string_view lora_up = ".lora_B.weight";

inline bool is_adapter(std::string_view name) {
  return name.ends_with(lora_down) || name.ends_with(lora_up);
}

}  // namespace snug::nn

namespace snug::nn {

/// Adds LoRA to a graph as its linear layers are made.
class Adapters {
 public:
  Adapters(Graph& graph, Mode mode, const Lora& lora) : graph_(graph), mode_(mode), lora_(lora) {}

  /// The output `y` of the linear `layer` for the input `x`, with its adapter's if it is a target.
  TensorId adapt(const std::string& layer, TensorId x, TensorId y);
  /// Freezes all that LoRA does not train. Throws InputError for a target that named no layer.
  void finish();

 private:
  Graph& graph_;
  [[maybe_unused]] Mode mode_;
  const Lora& lora_;
  std::vector<std::string> layers_;
};

}  // namespace snug::nn
