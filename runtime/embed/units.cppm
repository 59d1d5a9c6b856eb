module;
#include <span>
#include <vector>

module snug.embed:units;

import snug.tables;
import snug.trainer;
import snug.weights;

namespace snug {

/// Lets a host give and get a table's own numbers, where the weights learned from standardised
/// ones.
class Units {
 public:
  Units() = default;
  /// Unless it `converts`, it only keeps what the weights know of their data, for saving.
  Units(const Provenance& weights, bool converts);

  bool empty() const { return inputs_.empty(); }
  const data::Metadata& metadata() const { return metadata_; }
  const std::vector<float>& target_factors() const { return targets_.factor; }

  void convert_inputs(const TensorView& inputs) const;
  void convert_targets(const TensorView& targets) const;
  void restore_outputs(std::span<float> outputs) const;

 private:
  data::Metadata metadata_;
  data::Scaling origin_;
  data::Scaling inputs_;
  data::Scaling targets_;
};

}  // namespace snug
