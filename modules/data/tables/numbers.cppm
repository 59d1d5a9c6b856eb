// Numbers, with a decimal point or a decimal comma.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <format>
#include <limits>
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

/// Whether a cell is a number under either mark, or true or false.
bool is_number(std::string_view text);

/// Reads the cells of a sheet's current row, and learns the decimal mark as it goes.
///
/// "1,234" is a number under both marks. Unless the mark is stated, it is read as a fraction, and
/// `finish` refuses the file if no other cell has shown that to be right.
class NumberReader {
 public:
  NumberReader(const Sheet& sheet, std::optional<char> decimal) : sheet_(sheet), stated_(decimal) {
    if (decimal && decimal != '.' && decimal != ',')
      throw InputError(R"(data.decimal must be "." or ",")");
  }

  /// None if the cell is no number.
  std::optional<double> try_read(std::size_t column) {
    const std::string_view text = sheet_.row()[column];
    if (stated_) return parse_number(text, *stated_);
    const char mark = proof_ ? proof_->mark : '.';
    const bool tells_more = has(text, other_mark(mark)) || (!proof_ && has(text, mark));
    return tells_more ? weigh(column) : parse_number(text, mark);
  }

  /// True and false are 1 and 0. None if the cell is missing; any other that is no float is
  /// refused.
  std::optional<double> read(std::size_t column) {
    const std::optional<double> value = try_read(column);
    if (value && std::abs(*value) <= std::numeric_limits<float>::max()) return value;
    const std::string_view text = sheet_.row()[column];
    if (const auto truth = parse_truth(text)) return *truth ? 1 : 0;
    if (is_missing_input(text)) return std::nullopt;

    const Place place = sheet_.place(column);
    if (value) sheet_.refuse(place, quote(text) + " is too large for a 32-bit float");
    if (stated_ && parse_number(text, other_mark(*stated_)))
      sheet_.refuse(place, std::format(R"({} does not agree with data.decimal, which is "{}")",
                                       quote(text), *stated_));
    sheet_.refuse(place, quote(text) + " is not a number");
  }

  void finish() const {
    for (const std::optional<Sighting>& doubt : doubts_) {
      if (!doubt) continue;
      // Countries that put points between thousands do not put commas between cells.
      const bool usual = doubt->mark == '.' && sheet_.separator() == ',';
      if (proof_ ? proof_->mark == doubt->mark : usual) continue;
      sheet_.refuse(
          doubt->place,
          std::format(R"({} could be {} or {}; set data.decimal to "." or ",")", quote(doubt->text),
                      *parse_number(doubt->text, '.'), *parse_number(doubt->text, ',')));
    }
  }

 private:
  struct Sighting {
    char mark;
    Place place;
    std::string text;
  };

  static bool has(std::string_view text, char letter) {
    return std::ranges::any_of(text, [&](char other) { return other == letter; });
  }

  static char other_mark(char decimal) { return decimal == '.' ? ',' : '.'; }

  std::optional<double> weigh(std::size_t column) {
    const std::string_view text = sheet_.row()[column];
    const Place place = sheet_.place(column);
    const std::optional<double> with_point = parse_number(text, '.');
    const std::optional<double> with_comma = parse_number(text, ',');
    if (!with_point && !with_comma) return std::nullopt;

    const bool both = with_point && with_comma;
    const char mark = with_point && (!both || has(text, '.')) ? '.' : ',';
    std::optional<Sighting>& first = both ? doubts_[mark == '.' ? 0 : 1] : proof_;
    if (!first) first = Sighting{mark, place, std::string(text)};
    if (first->mark != mark)
      sheet_.refuse(place, std::format("{} has another decimal mark than {} on line {}",
                                       quote(text), quote(first->text), first->place.line));
    return mark == '.' ? with_point : with_comma;
  }

  const Sheet& sheet_;
  std::optional<char> stated_;
  std::optional<Sighting> proof_;                  ///< the first cell that only one mark explains
  std::array<std::optional<Sighting>, 2> doubts_;  ///< the first like "1.234", and like "1,234"
};

}  // namespace snug::data
