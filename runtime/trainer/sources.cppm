module;
#include <filesystem>
#include <optional>

module snug.trainer:sources;

import snug.config;
import snug.data;

namespace snug {

struct Datasets {
  data::DatasetPtr training;
  data::DatasetPtr held_out;  ///< null unless a fraction of the data validates
};

/// Opens a run's data, all of it prepared in one way.
class Sources {
 public:
  /// `saved` came with the model's weights. Without it, a training table decides.
  Sources(const config::Run& run, std::optional<data::Preparation> saved);

  Datasets training(const data::SampleFormat& format);
  /// The run must have validation data, or hold some out.
  data::DatasetPtr validation(const data::SampleFormat& format);
  /// Samples without targets, from an array or else from the CSV file `file`.
  data::DatasetPtr inputs(const std::filesystem::path& file, std::optional<data::Array> array,
                          const data::SampleFormat& format);

  /// None if the model has never seen a table.
  const std::optional<data::Preparation>& preparation() const { return preparation_; }

 private:
  data::DatasetPtr open(const config::Source& source, const char* purpose,
                        const data::SampleFormat& format);
  void require_preparation(const data::SampleFormat& format);
  /// What the table reader does for a table.
  data::DatasetPtr from_origin(data::DatasetPtr arrays) const;
  data::DatasetPtr scaled(data::DatasetPtr dataset) const;

  const config::Run& run_;
  std::optional<data::Preparation> preparation_;
};

/// The shape of a transformer's input, from an array of token ids.
Shape token_shape(const data::Array& tokens);

}  // namespace snug
