// Byte-pair encoding of one word: the merge of least rank first, and of equals the leftmost.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer;

import :characters;
import :regex;
import :rules;
import :stages;
import :vocabulary;

namespace snug::data::tokenization {
namespace {

class Merger final : public Scanner {
 public:
  Merger(const Rules& rules, ChainState& state) : rules_(rules), state_(state) {}

 private:
  static constexpr std::int32_t none = -1;
  static constexpr std::size_t most_recent = 4096;

  /// A token of the word, in a list that is linked by position.
  struct Symbol {
    Token id;  ///< `none` once it is merged into the one before
    std::int32_t before;
    std::int32_t after;
  };

  /// A short word that was seen lately.
  struct Recent {
    std::array<char, 14> word;
    std::uint8_t size;
    std::uint8_t count;
    std::array<Token, 4> ids;
  };

  std::size_t scan(std::string_view word, bool last) override {
    if (!last || word.empty()) return 0;
    // Clearing the whole cache would take longer than encoding a short text.
    ++words_;
    if (words_ == recent_.size() && words_ < most_recent) recent_.assign(8 * words_, {});
    Recent& recent = recent_[std::hash<std::string_view>()(word) & (recent_.size() - 1)];
    if (word == std::string_view(recent.word.data(), recent.size)) {
      for (const Token id : std::span(recent.ids).first(recent.count)) state_.give(id);
      return word.size();
    }
    encode(word);
    if (word.size() <= recent.word.size() && symbols_.size() <= recent.ids.size()) {
      recent.size = static_cast<std::uint8_t>(word.copy(recent.word.data(), word.size()));
      recent.count = static_cast<std::uint8_t>(symbols_.size());
      std::ranges::transform(symbols_, recent.ids.begin(), &Symbol::id);
    }
    for (const Symbol& symbol : symbols_) state_.give(symbol.id);
    return word.size();
  }

  /// Leaves the word's tokens in `symbols_`.
  void encode(std::string_view word) {
    check_length(word);
    symbols_.clear();
    if (const auto id =
            rules_.ignore_merges ? rules_.vocabulary.find(spelling(word)) : std::nullopt) {
      append(*id);
      return;
    }
    symbols_.reserve(word.size());
    while (!word.empty()) {
      const std::string_view character =
          rules_.steps.byte_level ? word.substr(0, 1) : first_character(word);
      add_character(character);
      word.remove_prefix(character.size());
    }
    end_unknown();
    if (symbols_.size() > 1) merge_all();
  }

  /// Valid until the next call.
  std::string_view spelling(std::string_view text) {
    if (!rules_.steps.byte_level) return text;
    spelling_.clear();
    for (const unsigned char byte : text) append_spelling(spelling_, byte);
    return spelling_;
  }

  /// Without an unk_token, one that has no token is dropped and its neighbours may merge.
  void add_character(std::string_view character) {
    if (const std::optional<Token> id = rules_.find_character(character)) {
      end_unknown();
      append(*id);
    } else if (const std::string_view spelt = spelling(character); rules_.falls_back(spelt)) {
      // As in `tokenizers`, these go before an unk_token that is still open.
      for (const unsigned char byte : spelt) append(*rules_.fallback[byte]);
    } else if (rules_.unk_token) {
      if (!rules_.fuse_unk) end_unknown();
      unknown_ = unknown(static_cast<unsigned char>(character[0]));
    }
  }

  void end_unknown() {
    if (unknown_) append(*unknown_);
    unknown_.reset();
  }

  void append(Token id) {
    const auto at = static_cast<std::int32_t>(symbols_.size());
    symbols_.push_back({id, at - 1, none});
    if (at > 0) symbols_[at - 1].after = at;
  }

  Token unknown(int byte) const {
    if (const std::optional<Token> id = rules_.vocabulary.find(*rules_.unk_token)) return *id;
    throw Unencodable(std::format(R"(the byte {} has no token, and nor has the unk_token "{}")",
                                  byte, *rules_.unk_token));
  }

  void merge_all() {
    queue_.reserve(2 * symbols_.size());  // a merge takes one entry and adds at most two
    for (std::int32_t at = 0; at < std::ssize(symbols_); ++at) offer(at);
    while (!queue_.empty()) {
      std::ranges::pop_heap(queue_, std::greater());
      const Merge& merge = rules_.merges[static_cast<std::uint32_t>(queue_.back() >> 32)];
      const auto at = static_cast<std::int32_t>(queue_.back());
      queue_.pop_back();
      Symbol& left = symbols_[at];
      if (left.id != merge.left || left.after == none) continue;
      Symbol& right = symbols_[left.after];
      if (right.id != merge.right) continue;
      left = {merge.result, left.before, right.after};
      right.id = none;
      if (left.after != none) symbols_[left.after].before = at;
      if (left.before != none) offer(left.before);
      offer(at);
    }
    std::erase_if(symbols_, [](const Symbol& symbol) { return symbol.id == none; });
  }

  /// Queues the merge of a symbol with the next, if there is one.
  void offer(std::int32_t at) {
    const Symbol& left = symbols_[at];
    if (left.after == none) return;
    const std::uint64_t rank = rules_.merges.rank(left.id, symbols_[left.after].id);
    if (rank == Slots::vacant) return;
    queue_.push_back(rank << 32 | static_cast<std::uint32_t>(at));
    std::ranges::push_heap(queue_, std::greater());
  }

  const Rules& rules_;
  ChainState& state_;
  std::vector<Recent> recent_ = std::vector<Recent>(64);
  std::size_t words_ = 0;
  std::optional<Token> unknown_;  ///< the unk_token, while more characters may join it
  std::string spelling_;
  std::vector<Symbol> symbols_;
  std::vector<std::uint64_t> queue_;  ///< of ranks and positions; some are out of date
};

}  // namespace

StagePtr merging(const Rules& rules, ChainState& state) {
  return std::make_unique<Merger>(rules, state);
}

}  // namespace snug::data::tokenization
