module;
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module snug.tables:preparation;

import snug.dataset;
import :table;

export namespace snug::data {

/// Each value x becomes (x - mean) * factor. An empty one changes nothing.
struct Scaling {
  std::vector<float> mean;
  std::vector<float> factor;

  bool empty() const { return mean.empty(); }
  /// These take whole samples.
  void apply(std::span<float> values) const;
  void undo(std::span<float> values) const;
  /// Of a standardisation: one that keeps zero where it is, and gives a mean square of 1.
  Scaling uncentred() const;
};

/// Gives each input, or each float target, mean 0 and variance 1 over `dataset`. One that never
/// varies is only shifted.
Scaling standardization(const Dataset& dataset, const SampleFormat& format,
                        TensorView Sample::* part = &Sample::input);

DatasetPtr scaled(DatasetPtr dataset, Scaling inputs, Scaling targets = {});

/// How a table becomes what a model was trained on. It is saved with the weights.
struct Preparation {
  TableSchema schema;
  Scaling scaling;
  Scaling target_scaling;

  /// Does for arrays what the table reader does for a table.
  Scaling from_origin() const;
};

std::string to_json(const Preparation& preparation);
/// Throws InputError if the JSON is no preparation for samples of that format.
Preparation parse_preparation(std::string_view text, const SampleFormat& format);

}  // namespace snug::data
