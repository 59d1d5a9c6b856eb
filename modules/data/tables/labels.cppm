// The classes in a target column.
module;
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.tables:labels;

import snug.os;
import :sheet;

namespace snug::data {

/// What the codes of a LabelReader turned out to mean.
struct Classes {
  std::vector<std::string> labels;
  std::vector<std::int32_t> by_code;  ///< empty if each code is its own target

  double target(double code) const {
    return by_code.empty() || code < 0 ? code : by_code[static_cast<std::size_t>(code)];
  }
};

/// Classes are numbered in sorted order, which is known only at the end of the file, so each row
/// gets a code for the time being. A number that could be a class is its own code, and any other
/// label gets the next code past those.
class LabelReader {
 public:
  /// With `classes` 0 the target is a probability: a number from 0 to 1, or one of two labels.
  /// `known`, if given, are the only labels, and must outlive the reader.
  LabelReader(const Sheet& sheet, std::size_t column, Index classes,
              const std::vector<std::string>* known);

  /// The code for the sheet's current row. `number` is the value of its cell, if it has one.
  double read(std::optional<double> number);
  Classes finish() const;

  /// Refuses a label that only the first row has, as when a header of numbers passed for data.
  void check_first_is_data() const;

 private:
  struct Label {
    std::optional<double> number;
    std::string spelling;
    Index code = 0;
    std::size_t line = 0;  ///< where it first appears
    Index rows = 0;
  };

  bool is_own_code(double number) const;
  double read_known(const std::string& spelling) const;
  double read_new(const std::string& spelling, std::optional<double> number);
  void check_room(const std::string& spelling) const;
  std::vector<Label> sorted() const;
  [[noreturn]] void refuse(const std::string& fault) const;

  const Sheet& sheet_;
  std::size_t column_;
  bool probability_;
  Index classes_;
  const std::vector<std::string>* known_;
  std::size_t first_line_;
  std::map<std::string, Label> labels_;  ///< by spelling if known, else by likeness
  std::vector<bool> seen_;               ///< of the numbers that are their own code
  Index distinct_ = 0;
  Index rows_ = 0;
  std::size_t fraction_line_ = 0;  ///< of the last probability between 0 and 1, if any
};

}  // namespace snug::data
