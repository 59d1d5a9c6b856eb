// Numbers, with a decimal point or a decimal comma.
module;
#include <array>
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

module snug.tables:numbers;

import :sheet;

namespace snug::data {

/// A finite number with this decimal mark, and perhaps with marks between its thousands.
std::optional<double> parse_number(std::string_view text, char decimal);

/// "true" or "false", in any letter case.
std::optional<bool> parse_truth(std::string_view text);

/// Reads the cells of a sheet's current row, and learns the decimal mark as it goes.
///
/// "1,234" is a number under both marks. Unless the mark is stated, it is read as a fraction, and
/// `finish` refuses the file if no other cell has shown that to be right.
class NumberReader {
 public:
  NumberReader(const Sheet& sheet, std::optional<char> decimal);

  /// None if the cell is no number.
  std::optional<double> try_read(std::size_t column);
  /// Refuses a cell that is no float. True and false are 1 and 0.
  double read(std::size_t column);
  void finish() const;

 private:
  struct Sighting {
    char mark;
    Place place;
    std::string text;
  };

  std::optional<double> weigh(std::size_t column);

  const Sheet& sheet_;
  std::optional<char> stated_;
  std::optional<Sighting> proof_;                  ///< the first cell that only one mark explains
  std::array<std::optional<Sighting>, 2> doubts_;  ///< the first like "1.234", and like "1,234"
};

}  // namespace snug::data
