module;
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string_view>

export module snug.text:jsonl;

import snug.dataset;
import snug.streams;
import snug.tokenizer;

export namespace snug::data {

struct RowOptions {
  /// Cuts a row that is longer than the sequence at its end. Otherwise it is an InputError.
  bool truncate = false;
  EncodingName encoding;
  std::optional<Token> end;
  std::optional<Index> positions;  ///< the longest sequence that the model allows
};

struct Rows {
  DatasetPtr dataset;
  Index shortest = 1;  ///< the least of their lengths
  Index longest = 1;
  Index truncated = 0;  ///< those that were cut and kept
  Index left_out = 0;   ///< those that were cut before their first target
};

/// One sample for each line of {"text"} or {"prompt", "completion"}. Each target is the next
/// token; the prompt's and the padding's are `ignored_target`. `read` fills views of any extent
/// from `length(index)` to the format's sequence.
///
/// Prompt and completion are encoded apart, between the tokenizer's leading and trailing ids. Then
/// comes `options.end`, unless the row ends so already. The data set does not keep the tokenizer.
///
/// All files are checked at once.
Rows open_rows(std::span<const std::filesystem::path> paths, const SampleFormat& format,
               const RowOptions& options = {}, const Tokenizer& tokenizer = {});

/// Without a prompt, the completion is the row's whole text.
struct RowText {
  std::optional<std::string_view> prompt;
  std::string_view completion;
};

/// The same samples from strings, which it checks at once and then encodes when they are read, so
/// that it holds and writes nothing. One thread at a time may use it.
DatasetPtr rows_in_memory(Index count, std::function<RowText(Index)> row_at,
                          const SampleFormat& format, const RowOptions& options,
                          const Tokenizer& tokenizer);

}  // namespace snug::data
