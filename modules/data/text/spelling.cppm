// Column names and labels, compared as those of a table are.
module;
#include <string>
#include <string_view>

module snug.text:spelling;

namespace snug::data {

/// Without the white space around it, and with its letters and their accents joined.
std::string standard_spelling(std::string_view text);

/// Equal for texts that differ only in letter case, letter width, control characters or a final
/// period.
std::string likeness(std::string_view text);

/// Whether a likeness is how R, pandas, databases or spreadsheets write a value that they lack.
bool marks_missing(std::string_view key);

/// In quotes and on one line, for a message.
std::string quote(std::string_view text);

}  // namespace snug::data
