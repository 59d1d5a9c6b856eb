module;
#include <optional>
#include <span>
#include <vector>

module snug.embed;

import snug.tables;
import snug.trainer;
import :units;

namespace snug {

Units::Units(const Provenance& weights, bool converts)
    : metadata_(metadata_for({.preparation = weights.preparation, .lineage = weights.lineage})) {
  const std::optional<data::Preparation>& preparation = weights.preparation;
  if (!preparation || !converts) return;
  origin_ = preparation->from_origin();
  inputs_ = preparation->scaling;
  targets_ = preparation->target_scaling;
}

void Units::convert_inputs(const TensorView& inputs) const {
  origin_.apply(std::span(inputs.floats(), inputs.elements()));
  inputs_.apply(std::span(inputs.floats(), inputs.elements()));
}

void Units::convert_targets(const TensorView& targets) const {
  targets_.apply(std::span(targets.floats(), targets.elements()));
}

void Units::restore_outputs(std::span<float> outputs) const { targets_.undo(outputs); }

}  // namespace snug
