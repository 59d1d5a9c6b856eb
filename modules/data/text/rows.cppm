// Rows for a language model, in the forms and files that people have them in.
module;
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

export module snug.text:rows;

import snug.chat;
import snug.dataset;
import snug.streams;

export namespace snug::data {

enum class RowForm : std::uint8_t { Text, Completion, Messages, ShareGpt, Alpaca };
std::string_view name_of(RowForm form);

/// A conversation is whole in memory while it is rendered. This counts its texts, and 64 bytes for
/// each of its JSON values.
inline constexpr Bytes largest_conversation = 512 * kib;
/// A bound on what reading and encoding one takes.
inline constexpr Bytes conversation_memory = ChatTemplate::most_memory + 8 * largest_conversation;

struct RowSyntax {
  bool is_csv = false;  ///< or else JSONL, or a JSON array
  std::optional<char> separator;
};

struct RowOptions {
  /// Cuts a row that is longer than the sequence at its end. Otherwise it is an InputError.
  bool truncate = false;
  EncodingName encoding;
  std::optional<Token> end;
  std::optional<Index> positions;  ///< the longest sequence that the model allows
  RowSyntax syntax;
  /// Whether prompts go through the template. By default they do, unless they are rendered already.
  std::optional<bool> chat;
  std::optional<ChatTemplate> chat_template;  ///< none if `chat` is false
};

/// Each target is the next token, or `ignored_target` for padding and where that token is not
/// trained. `read` fills views of any extent from `length(index)` on.
class RowDataset : public Dataset {
 public:
  /// One more than the row has positions. The first is never trained.
  virtual ChatTokens tokens(Index index) const = 0;
};

struct Rows {
  std::shared_ptr<const RowDataset> dataset;
  RowForm form = RowForm::Text;  ///< of the first
  bool is_chat = false;  ///< some went through the template, or were rendered as it would have done
  /// In seconds, if the template prints it.
  std::optional<std::int64_t> chat_time;
  Index shortest = 1;  ///< the least of their lengths
  Index longest = 1;
  Index truncated = 0;  ///< those that were cut and kept
  Index left_out = 0;   ///< those that were cut before their first target
};

/// One sample for each row; docs/reference/text.md gives the forms. All files are checked at once.
/// The data set keeps neither the tokenizer nor the template.
Rows open_rows(std::span<const std::filesystem::path> paths, const SampleFormat& format,
               const RowOptions& options = {}, const Tokenizer& tokenizer = {});

/// Without a prompt, the completion is the row's whole text.
struct RowText {
  std::optional<std::string_view> prompt;
  std::string_view completion;
};

struct HeldRows {
  DatasetPtr dataset;
  bool is_chat = false;  ///< as for Rows
};

/// The same samples from strings, which it checks at once and then encodes when they are read, so
/// that it holds and writes nothing. One thread at a time may use it.
HeldRows rows_in_memory(Index count, std::function<RowText(Index)> row_at,
                        const SampleFormat& format, const RowOptions& options,
                        const Tokenizer& tokenizer);

/// None unless the file starts with a row of some form. Throws InputError if it cannot be opened.
std::optional<RowForm> first_form(const std::filesystem::path& path, const RowSyntax& syntax,
                                  const EncodingName& encoding);

}  // namespace snug::data
