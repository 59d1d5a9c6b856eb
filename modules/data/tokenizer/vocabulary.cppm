// A model's tokens, and a BPE's merges, in flat arrays.
module;
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer:vocabulary;

import snug.tokenizer;

namespace snug::data::tokenization {

/// A byte-level vocabulary spells each byte as one printable character, such as "Ġ" for a space.
void append_spelling(std::string& spelling, unsigned char byte);
/// The reverse. A token with any other character stands for itself.
std::string bytes_of(std::string_view spelling);

/// With byte_fallback, a byte has a token such as "<0x0A>".
std::string fallback_spelling(unsigned char byte);
std::optional<char> fallback_byte(std::string_view spelling);

inline bool is_white_space(std::string_view bytes) {
  return bytes.find_first_not_of(" \t\n\v\f\r") == std::string_view::npos;
}

inline std::size_t hash_pair(std::uint64_t first, std::uint64_t second) {
  return (first << 32 | second) * 0x9E3779B97F4A7C15 >> 36;
}

/// A hash table of positions in an array that its owner keeps.
class Slots {
 public:
  static constexpr std::uint32_t vacant = ~std::uint32_t{0};

  explicit Slots(std::size_t entries = 0) : slots_(std::bit_ceil(2 * entries + 1), vacant) {}

  /// The slot whose position satisfies `is_key`, or else the vacant one where it belongs.
  template <class IsKey>
  std::size_t locate(std::size_t hash, IsKey is_key) const {
    for (;; ++hash) {
      const std::size_t slot = hash & (slots_.size() - 1);
      if (slots_[slot] == vacant || is_key(slots_[slot])) return slot;
    }
  }
  std::uint32_t operator[](std::size_t slot) const { return slots_[slot]; }
  void set(std::size_t slot, std::size_t position) {
    slots_[slot] = static_cast<std::uint32_t>(position);
  }

 private:
  std::vector<std::uint32_t> slots_;
};

class Vocabulary {
 public:
  void reserve(std::size_t tokens, std::size_t bytes);
  void add(std::string_view spelling, Token id);
  /// Comes after the last `add`, and before any look-up. A token that was added twice is refused,
  /// unless it `may_repeat`, and then has the greater id.
  void index(bool may_repeat = false);

  /// Of different tokens.
  std::size_t count() const { return entries_.size() - repeats_; }
  /// In bytes.
  std::size_t longest() const { return longest_; }
  Token greatest() const { return entries_.empty() ? -1 : entries_.back().id; }
  template <class Take>
  void for_each_id(Take take) const {
    for (const Entry& entry : entries_) take(entry.id);
  }
  std::optional<Token> find(std::string_view spelling) const;
  /// Empty if no token has the id.
  std::string_view spelling(Token id) const;

 private:
  struct Entry {
    Token id;
    std::uint32_t first;
    std::uint32_t size;
  };

  std::string_view text_of(const Entry& entry) const {
    return std::string_view(text_).substr(entry.first, entry.size);
  }
  std::size_t locate(std::string_view spelling) const;

  std::string text_;
  std::vector<Entry> entries_;  ///< by id
  std::size_t longest_ = 0;
  std::size_t repeats_ = 0;
  Slots slots_;
};

struct Merge {
  Token left;
  Token right;
  Token result;
};

/// A merge's rank is its place in the list. Of two for one pair, the later counts.
class Merges {
 public:
  explicit Merges(std::vector<Merge> list = {});

  /// Slots::vacant if the pair does not merge.
  std::uint32_t rank(Token left, Token right) const { return slots_[locate(left, right)]; }
  const std::vector<Merge>& list() const { return list_; }
  const Merge& operator[](std::uint32_t place) const { return list_[place]; }

 private:
  std::size_t locate(Token left, Token right) const {
    return slots_.locate(hash_pair(left, right), [&](std::uint32_t place) {
      return list_[place].left == left && list_[place].right == right;
    });
  }

  std::vector<Merge> list_;
  Slots slots_;
};

/// The pairs of characters between which some merge joins two tokens. A word can be cut between
/// any others, and its ids stay the same.
class Adjacency {
 public:
  Adjacency(const Vocabulary& vocabulary, const Merges& merges,
            const std::optional<std::string>& unk_token);

  /// Pairs share bits, so it is now and then true of a pair that no merge joins.
  bool may_join(char32_t left, char32_t right) const { return bits_[bit(left, right)]; }
  /// Whether any merge takes the unk_token or the token of a byte.
  bool may_join_fallbacks() const { return fallbacks_; }

 private:
  std::size_t bit(char32_t left, char32_t right) const {
    return hash_pair(left, right) & (bits_.size() - 1);
  }

  std::vector<bool> bits_;
  bool fallbacks_ = false;
};

}  // namespace snug::data::tokenization
