// The classes of labelled texts, which are ordered and matched as those of a table.
module;
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.text:labels;

import snug.tokenizer;
import :cells;

namespace snug::data {

struct Classes {
  std::vector<std::string> labels;
  std::vector<Token> by_code;  ///< empty if each code is its class
};

/// Classes are numbered in sorted order, which is known only after the last row, so each label gets
/// a code for the time being.
class LabelCodes {
 public:
  /// `known`, unless it is empty, has the only labels, in the order of their classes.
  LabelCodes(std::string_view column, std::vector<std::string> known);

  /// `ignored_target` for that number. Throws InputError for a cell that is no label.
  Token read(const Cell& cell, const Cells& row);
  /// Throws InputError if the labels cannot be meant as classes. Messages call the data `name`.
  Classes finish(const std::string& name) const;

 private:
  struct Label {
    std::string spelling;
    std::optional<double> number;
    Token code = 0;
    std::string place;  ///< where it first appears
    Index rows = 0;
  };

  static Label label_of(const std::string& text);
  Token read_new(Label label, const Cells& row);
  void refuse_stray_word() const;
  std::string text_in(const Cell& cell) const;

  std::string column_;  ///< in quotes
  std::vector<std::string> known_;
  std::map<std::string, Label> labels_;  ///< by spelling if known, else by likeness
  Index rows_ = 0;
};

}  // namespace snug::data
