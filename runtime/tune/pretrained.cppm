module;
#include <optional>
#include <string>
#include <vector>

module snug.tune:pretrained;

import snug.tune;
import :draft;
import :recipe;

namespace snug {

/// What the recipes for a model folder share.
class Pretrained : public Recipe {
 public:
  /// `task` is for model.task, or null to leave that to the folder.
  Pretrained(const char* task, std::optional<config::Source::Format> format)
      : task_(task), format_(format) {}

  std::vector<std::string> settings(const TuneOptions& options) const override;

 protected:
  /// The precision and LoRA.
  static void choose_model(Draft& draft);
  /// Cuts the few rows that are far longer than the rest, but none of up to `usual_length` tokens.
  static Inspection choose_sequence(Draft& draft, Index usual_length);
  /// AdamW's rate for a transformer of that width, and the weights that do not decay.
  static void choose_rate(Draft& draft, double factor = 1);

 private:
  const char* task_;
  std::optional<config::Source::Format> format_;
};

/// In quotes, with commas between.
std::string first_few(const std::vector<std::string>& names);

}  // namespace snug
