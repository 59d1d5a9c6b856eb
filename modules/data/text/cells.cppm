// Reading the rows of a file into cells, of which each kind of data wants its own.
module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

module snug.text:cells;

import snug.jinja;
import snug.streams;
import :rows;

namespace snug::data {

std::string_view name_of(JsonKind kind);

/// A view of a text whose start may be in a file.
struct LongText {
  const File* start = nullptr;
  std::string_view rest;

  Bytes size() const { return (start ? start->size() : 0) + std::ssize(rest); }
  /// Up to so many of its first bytes.
  std::string first(Bytes most) const;
  /// Gives all of it, in parts.
  void read(const std::function<void(std::string_view)>& take) const;
};

/// How much of a value its cell holds, besides its kind.
enum class Keeps : std::uint8_t {
  Kind,   ///< of JSON; in a CSV file, the start too
  Start,  ///< of a string
  Text,
  Tree,  ///< a text, a list or an object
};

struct Cell {
  static constexpr std::size_t start_bytes = 512;

  Keeps keeps = Keeps::Kind;
  bool is_named = false;
  JsonKind kind = JsonKind::Null;
  bool may_be_json = false;  ///< text in a CSV file, which has no other kind
  std::optional<File> spilled;
  std::string text;   ///< also spells a number, true or false
  jinja::Value tree;  ///< of a list or an object

  void append(std::string_view part);
  LongText whole() const { return {spilled ? &*spilled : nullptr, text}; }
};

/// What a reader fills for each row.
class Cells {
 public:
  virtual ~Cells() = default;

  /// Makes ready for the next row.
  virtual void clear() = 0;
  /// Takes a key. Null for one that means nothing.
  virtual Cell* open(std::string_view key) = 0;
  /// A longer key is cut.
  virtual std::size_t longest_key() const = 0;
  /// The key that a column of this name has.
  virtual std::string key_of_column(std::string_view name) const = 0;
  /// Whether a header is likely to have the key, which tells it from a title.
  virtual bool expects(std::string_view key) const = 0;

  /// As in "rows.jsonl: line 3".
  std::string place() const;

  std::string file;
  Index line = 0;
  Index number = 0;  ///< among the rows of a JSON array, which may all be on one line
  Bytes bytes = 0;   ///< of the trees so far, as `largest_conversation` counts them
  /// Spreadsheets save an empty cell so if the file has one column. Those at the end never count.
  bool takes_blank_lines = false;
};

/// Is called when a row is in its cells, and says whether to go on. The reader names the place in
/// any InputError.
using OnRow = std::function<bool()>;

// None ever has a whole line in memory.
void read_json_rows(const File& file, Cells& cells, const OnRow& take);
void read_csv_rows(const File& file, std::optional<char> separator, Cells& cells,
                   const OnRow& take);
/// Each line, blank or not, is a row whose text has the `key`.
void read_lines(const File& file, std::string_view key, Cells& cells, const OnRow& take);

void read_rows(const std::filesystem::path& path, const RowSyntax& syntax,
               const EncodingName& encoding, Cells& cells, const OnRow& take);
/// False unless the file starts with a row that `take` does not refuse with an InputError. It reads
/// no further if it can help it. Throws InputError if the file cannot be opened.
bool read_first_row(const std::filesystem::path& path, const RowSyntax& syntax,
                    const EncodingName& encoding, Cells& cells, const std::function<void()>& take);

}  // namespace snug::data
