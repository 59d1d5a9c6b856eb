// The rows of a JSONL file, or of one JSON array.
module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

module snug.text;

import :cells;
import :tree;

namespace snug::data {
namespace {

/// Fills the cells from the events of each row, and hands them on.
class RowHandler final : public JsonHandler {
 public:
  RowHandler(Cells& cells, bool in_array, const OnRow& take)
      : cells_(cells), take_(take), depth_(in_array ? -1 : 0), in_array_(in_array) {}

  void on_key(std::string_view part, bool last) override {
    if (tree_) tree_->on_key(part, last);
    if (depth_ > 1) return;
    key_ += part.substr(0, cells_.longest_key() - key_.size());
    if (!last) return;
    cell_ = cells_.open(valid_utf8_start(std::exchange(key_, {})));
    keeps_text_ = cell_ != nullptr && cell_->keeps != Keeps::Kind;
    may_be_tree_ = cell_ != nullptr && cell_->keeps == Keeps::Tree;
    in_value_ = true;
  }

  void on_string(std::string_view part, bool last) override {
    if (tree_) tree_->on_string(part, last);
    begin_value(JsonKind::String);
    if (depth_ == 1 && keeps_text_) cell_->append(part);
    if (last) end_value();
  }

  void on_scalar(JsonKind kind, double number) override {
    if (std::isnan(number)) kind = JsonKind::Null;  // as pandas has a missing value
    if (tree_) tree_->on_scalar(kind, number);
    begin_value(kind);
    if (depth_ == 1 && keeps_text_ && kind != JsonKind::Null)
      cell_->append(kind == JsonKind::Bool ? std::format("{}", number != 0)
                                           : std::format("{}", number));
    end_value();
  }

  void on_integer(std::int64_t number) override {
    if (tree_) tree_->on_integer(number);
    begin_value(JsonKind::Number);
    if (depth_ == 1 && keeps_text_) cell_->append(std::to_string(number));
    end_value();
  }

  void on_open(JsonKind kind) override {
    if (depth_ == 0) begin_row();
    if (depth_ > 0 || (depth_ == 0 && kind != JsonKind::Object)) begin_value(kind);
    if (depth_++ == 1 && may_be_tree_) tree_.emplace(cells_.bytes);
    if (tree_) tree_->on_open(kind);
  }

  void on_close() override {
    if (tree_) tree_->on_close();
    --depth_;
    end_value();
    if (depth_ == 0 && in_array_) hand_on();
  }

  bool ignores_text() const override {
    return tree_ ? tree_->ignores_text() : in_value_ && (depth_ > 1 || !keeps_text_);
  }

  void hand_on() { goes_on = goes_on && take_(); }

  Index line = 1;
  bool goes_on = true;

 private:
  void begin_row() {
    cells_.clear();
    cells_.line = line;
    cells_.number += in_array_ ? 1 : 0;
  }

  void begin_value(JsonKind kind) {
    if (depth_ == 1 && cell_) cell_->kind = kind;
    if (depth_ > 0) return;
    if (kind != JsonKind::Array) begin_row();
    throw InputError(std::format("each {} must hold one JSON object, but this is {}",
                                 in_array_ ? "item of the array" : "line", name_of(kind)));
  }

  void end_value() {
    if (depth_ > 1) return;
    if (tree_) cell_->tree = std::exchange(tree_, std::nullopt)->result;
    in_value_ = false;
  }

  Cells& cells_;
  const OnRow& take_;
  int depth_;  ///< 1 among a row's own keys
  bool in_array_;
  std::string key_;
  // Of the latest such key.
  Cell* cell_ = nullptr;
  bool keeps_text_ = false;
  bool may_be_tree_ = false;
  bool in_value_ = false;
  std::optional<TreeBuilder> tree_;
};

/// Passes over blank lines and indentation. False at the end of the text.
bool find_content(TextReader& text, Index& line) {
  for (;; ++line) {
    while (text.take(' ') || text.take('\t')) continue;
    if (!text.take_line_end()) return !text.peek().empty();
  }
}

void parse_line(TextReader& text, JsonParser& parser, const bool& goes_on) {
  for (bool more = true; more && goes_on;) {
    const std::string_view piece = text.peek();
    const std::string_view part(piece.begin(), std::ranges::find_if(piece, [](char letter) {
                                  return letter == '\n' || letter == '\r';
                                }));
    more = !piece.empty() && part.size() == piece.size();
    parser.write(part);
    text.skip(part.size());
  }
}

std::string fault_of(const JsonError& error, bool in_array) {
  using enum JsonError::Cause;
  if (error.cause == Incomplete)
    return in_array ? "the file ends inside its JSON array"
                    : "the JSON does not end on this line; each line must hold one object, unless "
                      "the whole file is one array";
  if (error.cause == TextAfterEnd)
    return in_array ? "something follows the JSON array"
                    : "something follows the JSON object on its line";
  return std::format("this is not valid JSON{} ({})", error.cause == Encoding ? " in UTF-8" : "",
                     error.what());
}

}  // namespace

void read_json_rows(const File& file, Cells& cells, const OnRow& take) {
  TextReader text = text_of(file);
  cells.file = file.name();
  cells.number = 0;
  Index first_line = 1;
  const bool in_array = find_content(text, first_line) && text.peek().starts_with('[');
  RowHandler handler(cells, in_array, take);
  JsonParser parser(handler, {});
  try {
    for (handler.line = first_line; handler.goes_on && find_content(text, handler.line);) {
      parse_line(text, parser, handler.goes_on);
      if (in_array) {
        parser.write("\n");  // so that no string goes on in the next line
      } else {
        parser.finish();
        handler.hand_on();
      }
    }
    if (in_array && handler.goes_on) parser.finish();
  } catch (const JsonError& error) {
    if (!handler.goes_on) return;
    cells.line = handler.line;
    throw InputError(cells.place() + ": " + fault_of(error, in_array));
  } catch (const InputError& error) {
    if (handler.goes_on) throw InputError(cells.place() + ": " + error.what());
  }
}

}  // namespace snug::data
