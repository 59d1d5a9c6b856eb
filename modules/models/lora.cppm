module;
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

export module snug.models:lora;

import snug.ops;
import :layers;

export namespace snug::nn {

/// Low-rank adaptation, as PEFT has it: a layer's weight W acts as W + scale B A, and the A and B
/// are trained in its place.
struct Lora {
  struct Size {
    Index rank = 8;
    double alpha = 8;
    bool operator==(const Size&) const = default;
  };

  Size usual;
  std::map<std::string, Size> layers;  ///< those that have an adapter
  bool rank_stabilized = false;
  float dropout = 0;
  std::set<std::string> trained;  ///< the weights that train in full

  float scale(const Size& size) const {
    const auto rank = static_cast<double>(size.rank);
    return static_cast<float>(size.alpha / (rank_stabilized ? std::sqrt(rank) : rank));
  }
};

/// The weight W of "name.weight" has these beside it.
inline constexpr std::string_view lora_down = ".lora_A.weight";
inline constexpr std::string_view lora_up = ".lora_B.weight";

inline bool is_adapter(std::string_view name) {
  return name.ends_with(lora_down) || name.ends_with(lora_up);
}

/// What PEFT puts before each name in an adapter's file.
inline constexpr std::string_view peft_prefix = "base_model.model.";

/// The model's name for a tensor of such a file. None for a copy that PEFT does not use.
std::optional<std::string> weight_of_peft(std::string name);

}  // namespace snug::nn

namespace snug::nn {

/// Adds LoRA to a graph as its linear layers are made.
class Adapters {
 public:
  Adapters(Graph& graph, Mode mode, const Lora& lora) : graph_(graph), mode_(mode), lora_(lora) {}

  /// The output `y` of the `layer` for the input `x`, with its adapter's if it has one. It is a
  /// linear layer, or a convolution with those `slides`.
  TensorId adapt(const std::string& layer, TensorId x, TensorId y,
                 const std::optional<ops::Slides>& slides = {});
  /// Freezes all that LoRA does not train.
  void finish();

 private:
  Graph& graph_;
  Mode mode_;
  const Lora& lora_;
};

}  // namespace snug::nn
