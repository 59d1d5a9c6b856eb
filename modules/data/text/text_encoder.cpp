module;
#include <algorithm>
#include <array>
#include <deque>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :text_encoder;
import :token_store;

namespace snug::data {
namespace {

using enum LayoutItem::Kind;

/// How many tokens each of two texts keeps under `longest_first`. The shorter may have half of the
/// room, and the longer has the rest.
std::array<Index, 2> shares(Index first, Index second, Index room) {
  const Index shorter = std::min({first, second, room / 2});
  const Index longer = std::min(std::max(first, second), room - shorter);
  return first > second ? std::array{longer, shorter} : std::array{shorter, longer};
}

}  // namespace

TextEncoder::TextEncoder(const Tokenizer& tokenizer, const TextOptions& options)
    : tokenizer_(tokenizer),
      options_(options),
      single_(tokenizer.single_layout()),
      pair_(tokenizer.pair_layout()),
      cuts_left_(tokenizer.truncates_left()),
      encoder_(tokenizer, "the text", [this](Token token) { take(token); }) {}

TextTokens TextEncoder::encode(const LongText& first, const LongText& second) {
  const bool is_pair = second.size() > 0;
  const Layout& layout = is_pair ? pair_ : single_;
  const std::array texts{passage_of(first), is_pair ? passage_of(second) : Passage()};
  const Index special = std::ranges::count(layout, Special, &LayoutItem::kind);
  if (const Index least = special + (is_pair ? 2 : 1);
      options_.truncate && options_.sequence < least)
    throw InputError(std::format(
        "data.sequence is {}, but must be at least {} to hold some text beside the special tokens",
        options_.sequence, least));
  const std::array kept =
      shares(texts[0].count, texts[1].count, std::max<Index>(options_.sequence - special, 0));

  const Index count = texts[0].count + texts[1].count;
  TextTokens sample{.count = special + count, .is_empty = count == 0};
  for (const LayoutItem& item : layout) {
    if (item.kind == Special) {
      sample.ids.push_back(typed(item.token, item.type));
      continue;
    }
    const int which = item.kind == FirstText ? 0 : 1;
    const std::deque<Token>& tokens = texts.at(which).tokens;
    const Index start = cuts_left_ ? std::ssize(tokens) - kept.at(which) : 0;
    for (Index at = 0; at < kept.at(which); ++at)
      sample.ids.push_back(typed(tokens[start + at], item.type));
  }
  // A decoder's tokenizer adds nothing, and a model cannot run on no token.
  if (sample.ids.empty()) sample.ids = {typed(tokenizer_.eos_token().value_or(0), 0)};
  return sample;
}

void TextEncoder::take(Token token) {
  open_.tokens.push_back(token);
  if (++open_.count <= options_.sequence) return;
  if (cuts_left_)
    open_.tokens.pop_front();
  else
    open_.tokens.pop_back();
}

TextEncoder::Passage TextEncoder::passage_of(const LongText& text) {
  text.read([&](std::string_view part) { encoder_.write(part); });
  encoder_.finish();
  return std::exchange(open_, {});
}

Token TextEncoder::typed(Token token, Token type) const {
  require_in_vocabulary(std::span(&token, 1), options_.vocabulary, tokenizer_);
  if (options_.token_types <= 1) return token;
  if (type >= options_.token_types)
    throw InputError(std::format(
        "the tokenizer gives a token the type {}, but the model's type_vocab_size is {}", type,
        options_.token_types));
  return static_cast<Token>(token + type * options_.vocabulary);
}

}  // namespace snug::data
