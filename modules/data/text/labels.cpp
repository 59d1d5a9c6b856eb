module;
#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :labels;

namespace snug::data {
namespace {

constexpr std::size_t longest_label = 200;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/// A comma is a decimal mark, unless it may be one between thousands.
std::optional<double> number_in(std::string text) {
  if (const std::size_t comma = text.find(','); comma < text.size() && comma + 4 != text.size())
    text[comma] = '.';
  const char* const end = text.data() + text.size();
  double number = 0;
  const auto [stop, error] =
      std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), end, number);
  const bool is_number = error == std::errc{} && stop == end && std::isfinite(number);
  return is_number ? std::optional(number) : std::nullopt;
}

/// As JSON or Python spells one in a CSV file, which a label such as "[spam]" is not.
bool spells_list(std::string_view text) {
  return text.starts_with('[') && text.ends_with(']') &&
         (is_digit(text[1]) || text[1] == '"' || text[1] == '\'' || text[1] == ']');
}

}  // namespace

LabelCodes::LabelCodes(std::string_view column, std::vector<std::string> known)
    : column_(quote(column)), known_(std::move(known)) {
  for (Token code = 0; const std::string& text : known_)
    labels_.try_emplace(label_of(standard_spelling(trimmed(text))).spelling, Label{.code = code++});
  if (std::ranges::any_of(known_,
                          [](const std::string& text) { return number_in(text).has_value(); }))
    return;
  for (Token code = 0; code < std::ssize(known_); ++code)  // named classes may be given by number
    labels_.try_emplace(std::to_string(code), Label{.code = code});
}

/// One spelling for "1", "1.0" and "+1", and for "true" and "TRUE". The digits of "007" are a name.
LabelCodes::Label LabelCodes::label_of(const std::string& text) {
  if (const std::string key = likeness(text); key == "true" || key == "false") return {key};
  const std::optional<double> number = number_in(text);
  const bool is_padded = text.size() > 1 && text[0] == '0' && is_digit(text[1]);
  if (number && *number == std::floor(*number) && std::abs(*number) < 0x1p53 && !is_padded)
    return {std::to_string(static_cast<Index>(*number)), number};
  return {text, number};
}

std::string LabelCodes::text_in(const Cell& cell) const {
  std::string text = standard_spelling(trimmed(cell.text));
  if (cell.kind == JsonKind::Array || (cell.may_be_json && spells_list(text)))
    throw InputError(std::format(
        "{} is a list, but a row must have one label; several for a row are not implemented",
        column_));
  if (cell.kind == JsonKind::Object)
    throw InputError(std::format("{} must be a label, not an object", column_));
  if (text.empty())
    throw InputError(
        std::format("the row has no label in {}; fill it in, or remove the row", column_));
  if (text.size() > longest_label)
    throw InputError(
        std::format("a label has at most {} bytes, but this is {}", longest_label, quote(text)));
  return text;
}

Token LabelCodes::read(const Cell& cell, const Cells& row) {
  Label label = label_of(text_in(cell));
  if (label.number == ignored_target) return ignored_target;
  ++rows_;
  if (known_.empty()) return read_new(std::move(label), row);
  if (const auto found = labels_.find(label.spelling); found != labels_.end())
    return found->second.code;
  throw InputError(std::format("the label {} is not one of the model's; {}", quote(label.spelling),
                               suggest(label.spelling, known_)));
}

Token LabelCodes::read_new(Label label, const Cells& row) {
  if (label.number && *label.number != std::floor(*label.number))
    throw InputError(std::format(
        "{} is {}, but a class is a name or a whole number; regression on texts is not implemented",
        column_, label.spelling));
  const std::string key = label.number && std::abs(*label.number) < 0x1p53
                              ? std::to_string(static_cast<Index>(*label.number))
                              : likeness(label.spelling);
  if (const auto found = labels_.find(key); found != labels_.end()) {
    Label& earlier = found->second;
    ++earlier.rows;
    if (earlier.spelling == label.spelling) return earlier.code;
    throw InputError(
        std::format("the label {} is nearly {} ({}); make them the same or more different",
                    quote(label.spelling), quote(earlier.spelling), earlier.place));
  }
  if (marks_missing(key))
    throw InputError(quote(label.spelling) +
                     " stands for a missing value; remove the row, or rename the label");
  if (std::ssize(labels_) == most_text_classes)
    throw InputError(std::format(
        "{} has more than {} different labels, which is the limit; if the classes are in another "
        "column, set data.target",
        column_, most_text_classes));
  label.code = static_cast<Token>(labels_.size());
  label.place = row.place();
  label.rows = 1;
  return labels_.emplace(key, std::move(label)).first->second.code;
}

/// Such as a unit below the header, or a typing error.
void LabelCodes::refuse_stray_word() const {
  const auto is_word = [](const auto& entry) { return !entry.second.number; };
  if (labels_.size() < 3 || std::ranges::count_if(labels_, is_word) != 1) return;
  if (const Label& word = std::ranges::find_if(labels_, is_word)->second; word.rows == 1)
    throw InputError(std::format(
        "{}: the label is {}, but every other row has a number; correct it, or remove the row",
        word.place, quote(word.spelling)));
}

Classes LabelCodes::finish(const std::string& name) const {
  if (rows_ == 0)
    throw InputError(std::format("{}: every label is {}, which is ignored", name, ignored_target));
  if (!known_.empty()) return {.labels = known_};
  const Index count = std::ssize(labels_);
  if (count == 1)
    throw InputError(std::format("{}: {} is {} in every row, but a classifier needs two classes",
                                 name, column_, quote(labels_.begin()->second.spelling)));
  constexpr Index few = 10;
  if (count > few && 4 * count > 3 * rows_)
    throw InputError(std::format(
        "{}: {} has {} different labels in {} rows, so it holds no classes; set data.target to the "
        "column that does",
        name, column_, count, rows_));
  refuse_stray_word();
  std::vector<const Label*> sorted;
  sorted.reserve(count);
  for (const auto& [key, label] : labels_) sorted.push_back(&label);
  std::ranges::sort(sorted, {}, [](const Label* label) {
    return std::tuple(!label->number, label->number.value_or(0), std::string_view(label->spelling));
  });
  Classes classes{.by_code = std::vector<Token>(count)};
  for (const Label* label : sorted) {
    classes.by_code[label->code] = static_cast<Token>(classes.labels.size());
    classes.labels.push_back(label->spelling);
  }
  return classes;
}

}  // namespace snug::data
