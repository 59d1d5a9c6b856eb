module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

module snug.text;

import :jsonl_rows;
import :row_encoder;

namespace snug::data {
namespace {

/// Takes the events of one line at a time.
class RowHandler final : public JsonHandler {
 public:
  explicit RowHandler(RowEncoder& encoder) : encoder_(encoder) {}

  void on_key(std::string_view part, bool last) override {
    constexpr std::size_t longer_than_ours = 16;
    key_ += part.substr(0, longer_than_ours - key_.size());
    if (!last) return;
    const auto* const found = std::ranges::find(keys, std::exchange(key_, {}));
    if (depth_ > 1) return;
    in_other_key_ = found == keys.end();
    if (in_other_key_) return;
    encoder_.open(static_cast<RowEncoder::Part>(found - keys.begin()));
    open_ = found;
  }

  void on_string(std::string_view part, bool last) override {
    if (open_)
      encoder_.write(part, last);
    else
      check_place(JsonKind::String);
    if (last) end_value();
  }

  void on_scalar(JsonKind kind, double /*number*/) override {
    check_place(kind);
    end_value();
  }

  void on_open(JsonKind kind) override {
    if (depth_ > 0 || kind != JsonKind::Object) check_place(kind);
    ++depth_;
  }

  void on_close() override {
    --depth_;
    end_value();
  }

  bool ignores_text() const override { return in_other_key_; }

 private:
  /// Refuses a value that stands where the row or a text should.
  void check_place(JsonKind kind) const {
    static constexpr std::array names{"null",     "true or false", "a number",
                                      "a string", "an array",      "an object"};
    const char* name = names.at(static_cast<std::size_t>(kind));
    if (depth_ == 0)
      throw InputError(std::format("each line must hold one JSON object, but this is {}", name));
    if (open_) throw InputError(std::format(R"("{}" must be a string, not {})", *open_, name));
  }

  void end_value() {
    open_ = nullptr;
    in_other_key_ = depth_ > 1;
  }

  static constexpr const auto& keys = RowEncoder::keys;

  RowEncoder& encoder_;
  const std::string_view* open_ = nullptr;  ///< the key whose value comes next
  bool in_other_key_ = false;
  std::string key_;
  int depth_ = 0;
};

void parse_line(TextReader& text, JsonParser& parser) try {
  for (bool more = true; more;) {
    const std::string_view piece = text.peek();
    const std::string_view part(piece.begin(), std::ranges::find_if(piece, [](char letter) {
                                  return letter == '\n' || letter == '\r';
                                }));
    more = !piece.empty() && part.size() == piece.size();
    parser.write(part);
    text.skip(part.size());
  }
  parser.finish();
} catch (const JsonError& error) {
  using enum JsonError::Cause;
  if (error.cause == Incomplete)
    throw InputError("the JSON does not end on this line; each line must hold one object");
  if (error.cause == TextAfterEnd)
    throw InputError("something follows the JSON object on its line");
  throw InputError(std::format("this is not valid JSON{} ({})",
                               error.cause == Encoding ? " in UTF-8" : "", error.what()));
}

}  // namespace

void for_each_row(const File& file, const Tokenizer& tokenizer, std::optional<Token> end,
                  Index most_tokens, const std::function<void(const TokenRow&)>& take) {
  RowEncoder encoder(tokenizer, end, most_tokens);
  RowHandler handler(encoder);
  JsonParser parser(handler, {});
  TextReader text = text_of(file);
  TokenRow row;
  for (row.line = 1;; ++row.line) {
    while (text.take(' ') || text.take('\t')) continue;
    if (text.peek().empty()) return;
    if (text.take_line_end()) continue;
    try {
      parse_line(text, parser);
      encoder.finish(row);
    } catch (const InputError& error) {
      throw InputError(std::format("{}: line {}: {}", file.name(), row.line, error.what()));
    }
    take(row);
    text.take_line_end();
  }
}

}  // namespace snug::data
