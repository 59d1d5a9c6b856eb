module;
#include <algorithm>
#include <format>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :row_encoder;

namespace snug::data {

RowEncoder::RowEncoder(const Tokenizer& tokenizer, std::optional<Token> end, Index most_tokens)
    : tokenizer_(end ? tokenizer.with_end_token(*end) : tokenizer),
      leading_(tokenizer.leading()),
      end_(end),
      most_tokens_(most_tokens),
      encoder_(tokenizer, "the text", [this](Token token) {
        // The leading ids may be among the first, and are then dropped.
        if (open_->count++ < most_tokens_ + std::ssize(leading_)) open_->tokens.push_back(token);
        if (!tokenizer_.is_space(token)) open_->last = token;
      }) {}

void RowEncoder::open(Part part) {
  open_ = &passages_.at(part);
  if (std::exchange(open_->present, true))
    throw InputError(std::format(R"("{}" appears twice)", keys.at(part)));
}

void RowEncoder::write(std::string_view piece, bool is_last) {
  encoder_.write(piece);
  if (is_last) encoder_.finish();
}

void RowEncoder::finish(TokenRow& row) {
  const auto& [text, prompt, completion] = passages_;
  if (text.present && (prompt.present || completion.present))
    throw InputError(std::format(R"(the row has both "text" and "{}"; keep one kind)",
                                 keys.at(prompt.present ? Prompt : Completion)));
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
  row.count = start - repeated + text.count + prompt.count + completion.count + std::ssize(closing);
  row.prompt = prompt.present ? start + std::max<Index>(prompt.count - repeated, 0) : 0;
  tokens.resize(std::min(row.count, most_tokens_));
  passages_ = {};
}

}  // namespace snug::data
