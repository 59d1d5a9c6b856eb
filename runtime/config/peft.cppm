// What the readers of model.lora and of PEFT's files share.
module;
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

module snug.config:peft;

import snug.config;
import snug.json;
import snug.models;

namespace snug::config {

using Names = std::set<std::string>;

inline constexpr Index most_rank = 1 << 26;

/// The module that a weight belongs to.
inline std::string parent_of(const std::string& name) { return name.substr(0, name.rfind('.')); }
inline std::string leaf_of(const std::string& name) { return name.substr(name.rfind('.') + 1); }

/// Whether `target` is the module's name, or its last parts.
inline bool is_named(const std::string& module, const std::string& target) {
  return module == target || module.ends_with('.' + target);
}

/// A PEFT adapter's folder, as it applies to one model.
struct PeftAdapter {
  nn::Lora lora;
  Path weights;
  Names replaced;       ///< the base's weights that it brings whole, whether they train or not
  bool unties = false;  ///< it has the token table or the head as a copy of its own
};

/// Throws InputError for what Snug does not implement, and if the two files disagree.
PeftAdapter read_peft_adapter(const Path& folder, const nn::Outline& outline);

/// Fills `model.adapter` with the config and the names by which PEFT will load the model's LoRA
/// and those `weights` of the base.
void describe_adapter(Transformer& model, const nn::Outline& outline,
                      std::vector<std::string> targets, const Names& weights,
                      const std::optional<std::string>& base);

}  // namespace snug::config
