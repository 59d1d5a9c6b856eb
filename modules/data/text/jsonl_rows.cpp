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
#include <vector>

module snug.text;

import :jsonl_rows;

namespace snug::data {
namespace {

/// The value of one of the keys that hold text.
struct Passage {
  std::string_view key;
  bool present = false;
  std::vector<Token> tokens;  ///< the first ones
  Index count = 0;
  std::optional<Token> last;  ///< that is not white space
};

/// Takes the events of one line at a time.
class RowHandler final : public JsonHandler {
 public:
  RowHandler(const Tokenizer& tokenizer, std::optional<Token> end, Index most_tokens)
      : tokenizer_(end ? tokenizer.with_end_token(*end) : tokenizer),
        leading_(tokenizer.leading()),
        end_(end),
        most_tokens_(most_tokens),
        encoder_(tokenizer, "the text", [this](Token token) {
          // The leading ids may be among the first, and are then dropped.
          if (open_->count++ < most_tokens_ + std::ssize(leading_)) open_->tokens.push_back(token);
          if (!tokenizer_.is_space(token)) open_->last = token;
        }) {}

  /// Gives the line's row, and makes ready for the next.
  void finish(TokenRow& row) {
    const auto& [text, prompt, completion] = passages_;
    if (text.present && (prompt.present || completion.present))
      throw InputError(std::format(R"(the row has both "text" and "{}"; keep one kind)",
                                   prompt.present ? prompt.key : completion.key));
    if (!text.present && !(prompt.present && completion.present))
      throw InputError(R"(the row needs "text", or both "prompt" and "completion")");

    std::vector<Token>& tokens = row.tokens;
    tokens.clear();
    std::optional<Token> last;
    for (const Passage& passage : passages_) {
      tokens.insert(tokens.end(), passage.tokens.begin(), passage.tokens.end());
      if (passage.last) last = passage.last;
    }
    const Index repeated = std::ranges::mismatch(tokens, leading_).in1 - tokens.begin();
    tokens.insert(tokens.begin() + repeated, leading_.begin() + repeated, leading_.end());
    const std::vector<Token> closing = tokenizer_.closing(last, end_);
    tokens.insert(tokens.end(), closing.begin(), closing.end());

    const Index start = std::ssize(leading_);
    row.count =
        start - repeated + text.count + prompt.count + completion.count + std::ssize(closing);
    row.prompt = prompt.present ? start + std::max<Index>(prompt.count - repeated, 0) : 0;
    tokens.resize(std::min(row.count, most_tokens_));
    for (Passage& passage : passages_) passage = {passage.key};
  }

  void on_key(std::string_view part, bool last) override {
    constexpr std::size_t longer_than_ours = 16;
    key_ += part.substr(0, longer_than_ours - key_.size());
    if (!last) return;
    auto* const found = std::ranges::find(passages_, std::exchange(key_, {}), &Passage::key);
    if (depth_ > 1) return;
    in_other_key_ = found == passages_.end();
    if (in_other_key_) return;
    if (found->present) throw InputError(std::format(R"("{}" appears twice)", found->key));
    found->present = true;
    open_ = found;
  }

  void on_string(std::string_view part, bool last) override {
    if (open_) {
      encoder_.write(part);
      if (last) encoder_.finish();
    } else {
      check_place(JsonKind::String);
    }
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
    if (open_) throw InputError(std::format(R"("{}" must be a string, not {})", open_->key, name));
  }

  void end_value() {
    open_ = nullptr;
    in_other_key_ = depth_ > 1;
  }

  Tokenizer tokenizer_;
  std::vector<Token> leading_;
  std::optional<Token> end_;
  Index most_tokens_;
  Tokenizer::Encoder encoder_;
  std::array<Passage, 3> passages_{{{"text"}, {"prompt"}, {"completion"}}};
  Passage* open_ = nullptr;  ///< whose value comes next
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
  RowHandler handler(tokenizer, end, most_tokens);
  JsonParser parser(handler, {});
  TextReader text = text_of(file);
  TokenRow row;
  for (row.line = 1;; ++row.line) {
    while (text.take(' ') || text.take('\t')) continue;
    if (text.peek().empty()) return;
    if (text.take_line_end()) continue;
    try {
      parse_line(text, parser);
      handler.finish(row);
    } catch (const InputError& error) {
      throw InputError(std::format("{}: line {}: {}", file.name(), row.line, error.what()));
    }
    take(row);
    text.take_line_end();
  }
}

}  // namespace snug::data
