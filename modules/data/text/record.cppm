// A row as its file has it, before it has a form.
module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.text:record;

import snug.jinja;
import snug.streams;
import :rows;

namespace snug::data {

/// Those that mean something. A row may have any others.
enum class Key : std::uint8_t {
  Text,
  Instruction,
  Input,
  Output,
  System,
  Chosen,
  Rejected,
  Label,
  // From here on, a value may be a list or an object.
  Prompt,
  Completion,
  Messages,
  Conversations,
  History,
  Tools,
  TemplateArguments,
};
inline constexpr std::array<std::string_view, 15> key_names{
    "text",     "instruction",   "input",   "output", "system",
    "chosen",   "rejected",      "label",   "prompt", "completion",
    "messages", "conversations", "history", "tools",  "chat_template_kwargs"};

std::optional<Key> key_named(std::string_view name);
/// In quotes.
std::string name_of(Key key);
std::string_view name_of(JsonKind kind);

/// A view of a text whose start may be in a file.
struct LongText {
  const File* start = nullptr;
  std::string_view rest;

  Bytes size() const { return (start ? start->size() : 0) + std::ssize(rest); }
  /// Up to so many of its first bytes.
  std::string first(Bytes most) const;
};

/// Throws InputError if it is past `largest_conversation`.
void require_conversation_size(Bytes bytes);

class Record {
 public:
  struct Cell {
    bool is_named = false;
    JsonKind kind = JsonKind::Null;
    bool may_be_json = false;  ///< text in a CSV file, which has no other kind
    std::optional<File> spilled;
    std::string text;
    jinja::Value tree;  ///< of a list or an object

    void append(std::string_view part);
  };

  /// Makes ready for the next row.
  void clear();
  /// Takes a key, or a column's name. Null for one that means nothing.
  Cell* open(std::string_view name);

  /// Throws InputError unless the keys tell one form, and no other job.
  RowForm form() const;
  /// A null is absent, and so is an empty cell of a CSV file.
  bool has(Key key) const;
  /// Empty if it is absent. Throws InputError if it is no string.
  LongText text(Key key) const;
  /// A list or an object, also one that a string spells. Undefined if it is absent or empty text.
  jinja::Value tree(Key key);
  /// Whether a prompt or a completion is a list of messages.
  bool has_messages(Key key);

  /// As in "rows.jsonl: line 3".
  std::string place() const;

  std::string file;
  Index line = 0;
  Index number = 0;  ///< among the rows of a JSON array, which may all be on one line
  Bytes bytes = 0;   ///< of the trees so far, as `largest_conversation` counts them

 private:
  const Cell& cell(Key key) const { return cells_.at(static_cast<std::size_t>(key)); }
  std::vector<RowForm> forms(bool counts_empty) const;
  std::string listed_keys() const;

  std::array<Cell, key_names.size()> cells_;
  std::vector<std::string> names_;  ///< the first few, for a message
};

/// Gets each row, and says whether to go on. The reader names the place in any InputError.
using OnRecord = std::function<bool(Record&)>;

// Neither ever has a whole line in memory.
void read_json_records(const File& file, const OnRecord& take);
void read_csv_records(const File& file, std::optional<char> separator, const OnRecord& take);

void read_records(const std::filesystem::path& path, const RowSyntax& syntax,
                  const EncodingName& encoding, const OnRecord& take);

}  // namespace snug::data
