// WordPiece: a word is the longest token that starts it, and so on for the rest.
module;
#include <algorithm>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer;

import :characters;
import :rules;
import :stages;
import :vocabulary;

namespace snug::data::tokenization {
namespace {

class WordMatcher final : public Stage {
 public:
  WordMatcher(const Vocabulary& vocabulary, const WordPiece& model, ChainState& state)
      : vocabulary_(vocabulary), model_(model), state_(state) {}

  void write(std::string_view text, bool last) override {
    characters_ += std::ssize(text) - std::ranges::count_if(text, continues_character);
    // A word that is too long is one token whatever it holds, so no more of it is kept.
    const bool fits = characters_ <= model_.most_characters;
    if (fits) check_length(word_ += text);
    if (!last || characters_ == 0) return;
    if (!fits || !match(word_)) ids_ = {model_.unknown};
    for (const Token id : ids_) state_.give(id);
    word_.clear();
    characters_ = 0;
  }

 private:
  /// Leaves the tokens in `ids_`. False if some part of the word has none.
  bool match(std::string_view word) {
    ids_.clear();
    while (!word.empty()) {
      const std::size_t size = match_start(word, ids_.empty() ? std::string_view() : model_.prefix);
      if (size == 0) return false;
      word.remove_prefix(size);
    }
    return true;
  }

  /// Returns how many bytes of `rest` its token took.
  std::size_t match_start(std::string_view rest, std::string_view prefix) {
    const std::size_t most = std::min(rest.size(), vocabulary_.longest());
    spelling_.assign(prefix).append(rest.substr(0, most));
    for (std::size_t size = most; size > 0; --size) {
      if (size < rest.size() && continues_character(rest[size])) continue;
      spelling_.resize(prefix.size() + size);
      if (const std::optional<Token> id = vocabulary_.find(spelling_)) {
        ids_.push_back(*id);
        return size;
      }
    }
    return 0;
  }

  const Vocabulary& vocabulary_;
  const WordPiece& model_;
  ChainState& state_;
  std::string word_;
  Index characters_ = 0;
  std::string spelling_;
  std::vector<Token> ids_;
};

}  // namespace

StagePtr matching(const Vocabulary& vocabulary, const WordPiece& model, ChainState& state) {
  return std::make_unique<WordMatcher>(vocabulary, model, state);
}

}  // namespace snug::data::tokenization
