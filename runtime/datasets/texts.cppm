// A run's rows of text for a classifier or an embedding model.
module;
#include <filesystem>

export module snug.datasets:texts;

import snug.config;
import snug.report;
import snug.text;

export namespace snug {

/// For an embedding model a sample is a whole row, [per_row, longest], filled up with `no_token`.
data::Texts texts_of(const config::Run& run, const config::Source& source,
                     const data::Tokenizer& tokenizer, const Notice& notice);
/// One sample for each row of a file, with the columns that the model learned from.
data::Texts texts_to_predict(const config::Run& run, const std::filesystem::path& file,
                             const data::Tokenizer& tokenizer, const Notice& notice);
/// The columns and the labels of the training rows. It prefers the columns that the starting
/// weights have `learned` from.
data::TextSurvey survey_texts(const config::Run& run, const config::Schema& learned);

}  // namespace snug
