module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.chat;

import :offsets;

namespace snug::data::chat {
namespace {

constexpr const char* text_name = "the conversation";
/// If so many ids agree after an anchor, the rest do.
constexpr std::size_t enough_ids = 4;

}  // namespace

std::vector<Token> ids_of(std::string_view text, const Tokenizer& tokenizer) {
  std::vector<Token> ids;
  Tokenizer::Encoder encoder(tokenizer, text_name, [&](Token token) { ids.push_back(token); });
  encoder.write(text);
  encoder.finish();
  return ids;
}

TokenOffsets::TokenOffsets(std::string_view text, std::span<const Token> ids,
                           const Tokenizer& tokenizer)
    : text_(text),
      ids_(ids),
      tokenizer_(tokenizer),
      encoder_(tokenizer, text_name, [this](Token token) { part_.push_back(token); }) {}

std::size_t TokenOffsets::compare(const Anchor& anchor, std::size_t offset) {
  part_.clear();
  if (anchor.index > 0) encoder_.follow(ids_[anchor.index - 1]);
  encoder_.write(text_.substr(anchor.offset, offset - anchor.offset));
  encoder_.finish();
  return std::ranges::mismatch(part_, ids_.subspan(anchor.index)).in1 - part_.begin();
}

Cut TokenOffsets::cut_at(std::size_t offset) {
  if (offset == text_.size()) return {ids_.size(), ids_.size()};
  if (offset < proven_.offset) proven_ = {};
  const bool tries_latest = latest_ && latest_->offset < offset;
  std::size_t same = tries_latest ? compare(*latest_, offset) : 0;
  if (same >= enough_ids)
    proven_ = *latest_;
  else
    same = compare(proven_, offset);
  std::size_t index = proven_.index + same;

  if (same == part_.size()) {
    // What follows an added token is encoded alike wherever that token stands.
    const std::string added = same > 0 ? tokenizer_.added_text(part_.back()).value_or("") : "";
    const bool backs_up = !added.empty() && text_.substr(0, offset).ends_with(added);
    latest_ = backs_up ? Anchor{offset - added.size(), index - 1} : Anchor{offset, index};
    return {index, index};
  }

  // The last few tokens merge otherwise with what follows, so their sizes decide.
  Tokenizer::Decoder decoder(tokenizer_, /*continues=*/true);
  const auto size_of = [&](Token token) { return decoder.next(token).size(); };
  std::size_t left = 0;
  for (const Token token : std::span(part_).subspan(same)) left += size_of(token);
  for (; left > 0 && index < ids_.size(); ++index) {
    if (size_of(ids_[index]) > left) return {index, index + 1};
    left -= size_of(ids_[index]);
  }
  latest_ = Anchor{offset, index};
  return {index, index};
}

}  // namespace snug::data::chat
