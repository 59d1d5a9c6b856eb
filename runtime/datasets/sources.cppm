module;
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <utility>

export module snug.datasets:sources;

import snug.arrays;
import snug.config;
import snug.report;
import snug.snapshots;
import snug.tables;
import snug.text;
import :holdout;

export namespace snug {

struct Datasets {
  data::DatasetPtr training;
  data::DatasetPtr held_out;  ///< null unless a fraction of the data validates
  Holdout holdout;
};

/// How much is asked about the data's past.
enum class Scrutiny : std::uint8_t {
  /// For a plan: the config alone says which samples are held out, and no picture is decoded.
  None,
  Shown,  ///< the same, but pictures are
  Starting,
  Own,  ///< the weights are this run's; see `hold_out`
};

/// Opens a run's data, all of it prepared in one way.
class Sources {
 public:
  /// The run must outlive this.
  Sources(const config::Run& run, Notice notice) : run_(run), notice_(std::move(notice)) {}

  const Notice& notice() const { return notice_; }
  /// What decoding pictures may take, in place of all that the process has left of its budget.
  void limit_decoding(Bytes room) { decoding_room_ = room; }

  /// See `input_shape`. Rows of text are read now, since the longest sets the length.
  Shape training_shape() { return shape_of(run_.data.source); }
  Shape validation_shape();

  /// Has the data prepared as it was for these weights. If they tell nothing, the training table
  /// decides.
  void follow(Provenance weights) { weights_ = std::move(weights); }

  Datasets training(const data::SampleFormat& format, Scrutiny scrutiny);
  /// The run must have validation data of its own.
  data::DatasetPtr validation(const data::SampleFormat& format,
                              Scrutiny scrutiny = Scrutiny::Starting);
  /// Samples without targets, from an array or else from the CSV file `file`.
  data::DatasetPtr inputs(const std::filesystem::path& file, std::optional<data::Array> array,
                          const data::SampleFormat& format);

  /// None if the model has never seen a table.
  const std::optional<data::Preparation>& preparation() const { return weights_.preparation; }
  /// Of the training data, if it is rows for a classifier or an embedding model; else null.
  const data::Texts* training_texts() const;
  /// Of training data that is rows of text. Only those for a language model have a data set.
  data::Rows training_rows() const;
  /// That of the training data, once its shape is known. None if the data is no text.
  std::optional<config::PromptLayout> prompt_layout() const;
  const data::Tokenizer& tokenizer();
  /// Those of a transformer, completed with how its training data becomes ids.
  BaseFiles base_files();

 private:
  Shape shape_of(const config::Source& source);
  const data::Rows& rows_of(const config::Source& source);
  const data::Texts& texts_in(const config::Source& source);
  data::DatasetPtr open(const config::Source& source, const data::SampleFormat& format,
                        Scrutiny scrutiny);
  data::DatasetPtr open_text(const config::Source& source, const data::SampleFormat& format,
                             bool may_refuse);
  data::TableOptions table_options(const config::Source& source) const;
  bool standardizes() const { return run_.data.standardize.value_or(weights_.is_random); }
  void decide_preparation(const data::DatasetPtr& training, const data::SampleFormat& format);
  void require_preparation(const data::SampleFormat& format);
  data::DatasetPtr from_origin(data::DatasetPtr arrays) const;
  data::DatasetPtr prepared(const data::DatasetPtr& raw) const;

  const config::Run& run_;
  Notice notice_;
  std::optional<data::Tokenizer> tokenizer_;
  Provenance weights_;
  std::map<const config::Source*, data::Rows> rows_;
  std::map<const config::Source*, data::Texts> texts_;
  std::optional<Bytes> decoding_room_;
};

/// The shape of one input. Rows of tokens without a `sequence` get the length of the `longest`, or
/// else all the model's positions. An embedding model's synthetic samples are pairs.
Shape input_shape(const config::Run& run, const config::Source& source,
                  std::optional<Index> longest = {});

/// How to read a source that is a table, as far as its own keys tell.
data::TableOptions table_options_of(const config::Source& source);

/// The shape of a transformer's input, from an array of token ids.
Shape token_shape(const data::Array& tokens);

}  // namespace snug
