module;
#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer;

import :characters;
import :vocabulary;

namespace snug::data::tokenization {
namespace {

/// Visible Latin-1 characters spell themselves; the other bytes take the codes from 256 on.
constexpr std::array<char32_t, 256> alphabet = [] {
  std::array<char32_t, 256> codes{};
  char32_t spare = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    codes[byte] = visible ? byte : spare++;
  }
  return codes;
}();

}  // namespace

void append_spelling(std::string& spelling, unsigned char byte) {
  append_utf8(spelling, alphabet[byte]);
}

std::string bytes_of(std::string_view spelling) {
  std::string bytes;
  for (const char32_t code : code_points(spelling)) {
    const auto* const found = std::ranges::find(alphabet, code);
    if (found == alphabet.end()) return std::string(spelling);
    bytes += static_cast<char>(found - alphabet.begin());
  }
  return bytes;
}

std::string fallback_spelling(unsigned char byte) { return std::format("<0x{:02X}>", byte); }

std::optional<char> fallback_byte(std::string_view spelling) {
  if (spelling.size() != 6 || !spelling.starts_with("<0x") || spelling[5] != '>')
    return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&spelling[3], &spelling[5], byte, 16).ptr != &spelling[5])
    return std::nullopt;
  return static_cast<char>(byte);
}

void Vocabulary::reserve(std::size_t tokens, std::size_t bytes) {
  entries_.reserve(tokens);
  text_.reserve(bytes);
}

void Vocabulary::add(std::string_view spelling, Token id) {
  entries_.push_back(
      {id, static_cast<std::uint32_t>(text_.size()), static_cast<std::uint32_t>(spelling.size())});
  text_ += spelling;
  longest_ = std::max(longest_, spelling.size());
}

void Vocabulary::index(bool may_repeat) {
  std::ranges::sort(entries_, {}, &Entry::id);
  slots_ = Slots(entries_.size());
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const std::size_t slot = locate(text_of(entries_[i]));
    repeats_ += slots_[slot] == Slots::vacant ? 0 : 1;
    if (repeats_ > 0 && !may_repeat)
      throw InputError(std::format(R"(model.vocab has "{}" twice)", text_of(entries_[i])));
    slots_.set(slot, i);
  }
}

std::size_t Vocabulary::locate(std::string_view spelling) const {
  return slots_.locate(std::hash<std::string_view>()(spelling),
                       [&](std::uint32_t i) { return text_of(entries_[i]) == spelling; });
}

std::optional<Token> Vocabulary::find(std::string_view spelling) const {
  const std::uint32_t found = slots_[locate(spelling)];
  return found == Slots::vacant ? std::nullopt : std::optional(entries_[found].id);
}

std::string_view Vocabulary::spelling(Token id) const {
  // Most vocabularies have no gaps.
  if (id >= 0 && id < std::ssize(entries_) && entries_[id].id == id) return text_of(entries_[id]);
  const auto found = std::ranges::lower_bound(entries_, id, {}, &Entry::id);
  return found != entries_.end() && found->id == id ? text_of(*found) : std::string_view();
}

Merges::Merges(std::vector<Merge> list) : list_(std::move(list)), slots_(list_.size()) {
  for (std::size_t i = 0; i < list_.size(); ++i)
    slots_.set(locate(list_[i].left, list_[i].right), i);
}

Adjacency::Adjacency(const Vocabulary& vocabulary, const Merges& merges,
                     const std::optional<std::string>& unk_token)
    : bits_(std::bit_ceil(4 * merges.list().size() + (1 << 16))) {
  for (const Merge& merge : merges.list()) {
    const std::string_view left = vocabulary.spelling(merge.left);
    const std::string_view right = vocabulary.spelling(merge.right);
    bits_[bit(code_of(last_character(left)), code_of(first_character(right)))] = true;
    for (const std::string_view half : {left, right})
      fallbacks_ = fallbacks_ || half == unk_token || fallback_byte(half).has_value();
  }
}

}  // namespace snug::data::tokenization
