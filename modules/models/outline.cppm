module;
#include <map>
#include <set>
#include <string>
#include <vector>

export module snug.models:outline;

import :transformer;

export namespace snug::nn {

inline constexpr const char* head_weight = "lm_head.weight";

/// The names in a transformer, from which LoRA's settings choose.
struct Outline {
  std::map<std::string, std::vector<std::string>> weights;  ///< each with its other names
  std::set<std::string> linear_layers;     ///< of the blocks, or their convolutions
  std::vector<std::string> usual_targets;  ///< PEFT's default
  std::string token_table;
  std::set<std::string> head;  ///< the weights of a classifier's, which train beside the adapters
  std::string task_type;       ///< as PEFT has it; empty for images
};

/// For a model that has no LoRA yet.
Outline outline_of(const Transformer& model);

}  // namespace snug::nn
