// Column names and labels, which people and programs spell in several ways.
module;
#include <cstddef>
#include <string>
#include <string_view>

export module snug.streams:spelling;

export namespace snug::data {

/// Without the white space around it, of which a no-break space is one kind.
std::string_view trimmed(std::string_view text);

/// A cell with its letters and their accents joined, which macOS stores apart. One that is not
/// UTF-8 is Windows-1252, as Excel saves a table.
std::string standard_spelling(std::string_view text);

/// Equal for texts that differ only in letter case, letter width, control
/// characters or a final period.
std::string likeness(std::string_view text);

/// Whether a likeness is how R, pandas, databases or spreadsheets write a value that they lack.
bool marks_missing(std::string_view key);

/// Whether a cell is empty or has such a mark.
bool is_missing(std::string_view text);
/// An input has more such marks. In a target they could be labels.
bool is_missing_input(std::string_view text);

/// Whether a cell names a spreadsheet's row of totals.
bool says_total(std::string_view text);

/// In quotes and on one line, for a message.
std::string quote(std::string_view text);

/// "1 cell", "2 cells"
std::string counted(std::size_t count, std::string_view noun);

}  // namespace snug::data
