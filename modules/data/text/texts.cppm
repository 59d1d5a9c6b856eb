// Rows of text for classifiers and embedding models. docs/reference/text.md says which columns are
// taken, and what is refused.
module;
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.text:texts;

import snug.dataset;
import snug.streams;
import snug.tokenizer;
import :rows;

export namespace snug::data {

inline constexpr Index most_text_classes = 4096;

struct TextOptions {
  RowSyntax syntax;
  EncodingName encoding;
  Index sequence = 0;  ///< the most tokens of a sample, special ones included
  /// Cuts a longer sample as Transformers does. Otherwise it is an InputError.
  bool truncate = false;
  Index vocabulary = 0;  ///< the model's; a larger id is an InputError
  /// How many the model has. If several, a token of type t is given as id + t * vocabulary.
  Index token_types = 1;
  /// One or two; for pairs, two or three. They are detected if it is empty.
  std::vector<std::string> text_columns;
  std::optional<std::string> target;  ///< detected if absent
  /// Class i is known_labels[i]. If it is empty, the labels are those of the rows.
  std::vector<std::string> known_labels;
  std::optional<Index> positions;  ///< the longest sequence that the model allows, for messages
};

/// The columns as the first file spells them, and the labels in the order of their classes.
struct TextSurvey {
  std::vector<std::string> text_columns;
  std::string target;
  std::vector<std::string> labels;
};

struct Texts {
  /// Its inputs are int32 ids. `read` fills views of any extent from `length(index)` on, which is
  /// at least 1, and pads with 0.
  DatasetPtr dataset;
  std::vector<std::string> text_columns;
  std::string target;
  std::vector<std::string> labels;
  Index per_row = 1;  ///< samples for each row
  // The rest are of samples.
  Index shortest = 0;
  Index longest = 0;
  Index truncated = 0;
  Index tokens = 0;
  Index empty = 0;  ///< those whose texts gave no token
};

// These check all files at once. The data set does not keep the tokenizer.

/// The target is one int32 class, or `ignored_target` where the label is that number.
Texts open_labelled_texts(std::span<const std::filesystem::path> paths, const TextOptions& options,
                          const Tokenizer& tokenizer);
/// Rows of an anchor, a positive and perhaps a negative. Sample row * per_row + k is the k-th of
/// these. `read` leaves its target view alone.
Texts open_text_pairs(std::span<const std::filesystem::path> paths, const TextOptions& options,
                      const Tokenizer& tokenizer);
/// Rows to predict for, with one sample for each. Unless the syntax is CSV, a file that is neither
/// named as JSON nor starts with a row of it has a text on each line. `read` leaves its target view
/// alone.
Texts open_texts(std::span<const std::filesystem::path> paths, const TextOptions& options,
                 const Tokenizer& tokenizer);

/// What `open_labelled_texts` would choose. It reads every label, and none of the options that are
/// about tokens.
TextSurvey survey_labelled_texts(std::span<const std::filesystem::path> paths,
                                 const TextOptions& options);

enum class TextJob : std::uint8_t { Language, Classify, Embed };

/// By the keys of the file's first row, if they tell. Throws InputError if it cannot be opened.
std::optional<TextJob> job_of(const std::filesystem::path& path, const RowSyntax& syntax,
                              const EncodingName& encoding);

}  // namespace snug::data
