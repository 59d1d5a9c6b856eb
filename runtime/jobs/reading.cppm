module;
#include <span>
#include <string>

module snug.jobs:reading;

import snug.dataset;
import snug.tables;
import snug.jobs;

namespace snug {

/// Turns the model's outputs for one sample into what the user asked about.
class Reading {
 public:
  /// `is_binary` says that each float output is the logit of a target that is 0 or 1. Other floats
  /// that the preparation does not name are called after `stem`.
  Reading(const data::Field& target, data::Preparation preparation, bool is_binary,
          std::string stem);

  void name_columns(const PredictionSink& sink) const;
  void read(std::span<float> outputs, const PredictionSink& sink) const;
  void name_probabilities(const PredictionSink& sink) const;
  void read_probabilities(std::span<float> outputs, const PredictionSink& sink) const;

 private:
  std::string column(Index index) const;
  Prediction label(Index index) const;
  /// A model may have more outputs than its table had labels.
  Index known_classes() const;
  std::span<float> scores_at(std::span<float> outputs, Index index) const;

  Index classes_;
  Index width_;
  data::TableSchema schema_;
  data::Scaling scaling_;
  bool is_binary_;
  std::string stem_;
};

}  // namespace snug
