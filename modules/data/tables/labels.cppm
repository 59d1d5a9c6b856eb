// The classes in a target column.
module;
#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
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
              const std::vector<std::string>* known)
      : sheet_(sheet),
        column_(column),
        probability_(classes == 0),
        classes_(probability_ ? 2 : classes),
        known_(known),
        first_line_(sheet.row().line()),
        seen_(classes_) {
    if (!known) return;
    if (std::ssize(*known) > classes_)
      sheet.refuse(std::format("the training data has {} labels, but the model has {} classes",
                               known->size(), classes_));
    for (Index code = 0; const std::string& spelling : *known)
      labels_[standard_spelling(spelling)].code = code++;
  }

  /// The code for the sheet's current row. `number` is the value of its cell, if it has one.
  double read(std::optional<double> number) {
    const std::string_view text = sheet_.row()[column_];
    if (text.size() > longest_cell)
      refuse(
          std::format("a label has at most {} bytes, but this is {}", longest_cell, quote(text)));
    ++rows_;
    if (!probability_ && number == ignored_target) return ignored_target;
    if (number && is_own_code(*number)) {
      if (*number != std::floor(*number)) {
        fraction_line_ = sheet_.row().line();
      } else if (auto seen = seen_[static_cast<std::size_t>(*number)]; !seen) {
        check_room(spell(*number));
        seen = true;
        ++distinct_;
      }
      return *number;
    }
    const std::string spelling = spelling_of(text, number);
    return known_ ? read_known(spelling) : read_new(spelling, number);
  }

  Classes finish() const {
    if (known_) return {.labels = *known_};
    if (labels_.empty()) return {};
    if (probability_ && (distinct_ < 2 || fraction_line_ > 0)) {
      const Label& label = labels_.begin()->second;
      sheet_.refuse(
          Place{label.line, column_},
          std::format("the targets must be numbers from 0 to 1 or exactly two labels, but {} is {}",
                      quote(label.spelling),
                      fraction_line_ > 0
                          ? std::format("mixed with a fraction on line {}", fraction_line_)
                          : "the only label"));
    }
    Classes classes{.by_code = std::vector<std::int32_t>(classes_ + labels_.size())};
    for (const Label& label : sorted()) {
      classes.by_code[label.code] = static_cast<std::int32_t>(classes.labels.size());
      classes.labels.push_back(label.spelling);
    }
    return classes;
  }

  /// Those so far in their order, even if they are their own codes.
  std::vector<std::string> spellings() const {
    std::vector<std::string> all;
    for (const Label& label : sorted()) all.push_back(label.spelling);
    return all;
  }

  /// Refuses a label that only the first row has, as when a header of numbers passed for data.
  void check_first_is_data() const {
    if (rows_ <= 2 * distinct_) return;  // with so few rows, a lone label is no surprise
    for (const auto& [key, label] : labels_)
      if (label.line == first_line_ && label.rows == 1 && !label.number)
        sheet_.refuse(Place{first_line_, column_},
                      std::format("no other row has the label {}, so this row could be the header; "
                                  "set data.header",
                                  quote(label.spelling)));
  }

 private:
  struct Label {
    std::optional<double> number;
    std::string spelling;
    Index code = 0;
    std::size_t line = 0;  ///< where it first appears
    Index rows = 0;
  };

  /// One spelling for "1", "1.0" and "+1".
  static std::string spell(double number) {
    const bool whole = number == std::floor(number) && std::abs(number) < 1e18;
    return whole ? std::to_string(static_cast<Index>(number)) : std::format("{}", number);
  }

  /// A whole number has one spelling. The digits of others may be a name: "1.10", "007".
  static std::string spelling_of(std::string_view text, std::optional<double> number) {
    if (!number) return standard_spelling(text);
    const bool padded = text.size() > 1 && text[0] == '0' && std::isdigit(text[1] & 0x7F) != 0;
    if (*number == std::floor(*number) && std::abs(*number) < 0x1p53 && !padded)
      return spell(*number);
    std::string digits(text);
    if (digits.find('.') == std::string::npos) std::ranges::replace(digits, ',', '.');
    return digits;
  }

  bool is_own_code(double number) const {
    return (known_ == nullptr || known_->empty()) && number >= 0 &&
           number <= static_cast<double>(classes_ - 1) &&
           (probability_ || number == std::floor(number));
  }

  double read_known(const std::string& spelling) const {
    if (const auto found = labels_.find(spelling); found != labels_.end())
      return static_cast<double>(found->second.code);
    if (known_->empty())
      refuse(std::format("the target is {}, but the model was trained on the numbers 0 to {}",
                         quote(spelling), classes_ - 1));
    refuse(std::format("the label {} is not in the training data; {}", quote(spelling),
                       suggest(spelling, *known_)));
  }

  double read_new(const std::string& spelling, std::optional<double> number) {
    const std::string key =
        number && std::abs(*number) < 0x1p53 ? spell(*number) : likeness(spelling);
    auto found = labels_.find(key);
    if (found == labels_.end()) {
      check_room(spelling);
      const Label label{number, spelling, classes_ + std::ssize(labels_), sheet_.row().line()};
      found = labels_.emplace(key, label).first;
      ++distinct_;
    }
    Label& label = found->second;
    if (label.spelling != spelling)
      refuse(
          std::format("the label {} is nearly {} of line {}; make them the same or more different",
                      quote(spelling), quote(label.spelling), label.line));
    ++label.rows;
    return static_cast<double>(label.code);
  }

  void check_room(const std::string& spelling) const {
    if (distinct_ < classes_) return;
    // The stray label may well be an earlier one.
    constexpr std::size_t most_listed = 12;
    std::string others;
    for (std::size_t listed = 0; const Label& label : sorted()) {
      others += listed == 0 ? "" : ", ";
      others += listed < most_listed ? quote(label.spelling) : "...";
      if (listed++ == most_listed) break;
    }
    refuse(std::format("the label {} is one too many for the model's {} classes, after {}",
                       quote(spelling), classes_, others));
  }

  std::vector<Label> sorted() const {
    std::vector<Label> all;
    for (Index code = 0; code < classes_; ++code)
      if (seen_[code]) all.push_back({static_cast<double>(code), std::to_string(code), code});
    for (const auto& [key, label] : labels_) all.push_back(label);
    std::ranges::sort(all, {}, [](const Label& label) {
      return std::tuple(!label.number, label.number.value_or(0), std::string_view(label.spelling));
    });
    return all;
  }

  [[noreturn]] void refuse(const std::string& fault) const {
    sheet_.refuse(sheet_.place(column_), fault);
  }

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
