// Finding added tokens in a text: the leftmost first, and of those the longest.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer;

import :characters;
import :config;
import :regex;
import :rules;
import :stages;

namespace snug::data::tokenization {
namespace {

class Extractor final : public Scanner {
 public:
  Extractor(const AddedTokens& added, ChainState& state, StagePtr next)
      : added_(added), state_(state), next_(std::move(next)) {}

 private:
  struct Found {
    const AddedToken* token = nullptr;
    bool at_end = false;  ///< the text ended in or right after a token, so more of it may matter
  };

  Found longest(std::string_view text) const {
    Found found;
    std::span<const AddedToken> candidates = added_.tokens;
    for (std::size_t depth = 0; depth < text.size(); ++depth) {
      const auto byte = [depth](const AddedToken& token) {
        return depth < token.content.size() ? static_cast<unsigned char>(token.content[depth]) : -1;
      };
      const int wanted = static_cast<unsigned char>(text[depth]);
      const auto range = std::ranges::equal_range(candidates, wanted, {}, byte);
      if (range.empty()) return found;
      candidates = {range.begin(), range.end()};
      if (candidates[0].content.size() == depth + 1) found.token = candidates.data();
    }
    found.at_end = true;
    return found;
  }

  std::size_t scan(std::string_view text, bool last) override {
    std::size_t done = 0;
    std::size_t at = searched_;
    while (at < text.size()) {
      const bool may_start = added_.starts[static_cast<unsigned char>(text[at])];
      const auto [token, at_end] = may_start ? longest(text.substr(at)) : Found();
      if (at_end && !last) break;
      const std::size_t end = at + (token ? token->content.size() : 1);
      if (token && (!token->single_word || stands_alone(text, at, end))) {
        give(text.substr(done, at - done), *token);
        done = end;
      }
      at = end;
    }
    std::string_view gap = text.substr(done, at - done);
    if (added_.any_lstrip && !last) gap = without_last_spaces(gap);
    pass(gap, last);
    done += gap.size();
    searched_ = at - done;
    if (done > 0 || last) before_ = last ? "" : last_character(text.substr(0, done));
    stripping_ = stripping_ && !last;
    return done;
  }

  void give(std::string_view gap, const AddedToken& token) {
    pass(token.lstrip ? without_last_spaces(gap) : gap, true);
    // An rstrip before it may have left nothing of a token that is all spaces.
    if (!(stripping_ && token.lstrip && without_last_spaces(token.content).empty()))
      state_.give(token.id);
    stripping_ = token.rstrip;
  }

  void pass(std::string_view gap, bool last) {
    if (stripping_) gap = without_first_spaces(gap);
    stripping_ = stripping_ && gap.empty();
    next_->write(gap, last);
  }

  bool stands_alone(std::string_view text, std::size_t first, std::size_t end) {
    return !word_.occurs_in(first > 0 ? last_character(text.substr(0, first)) : before_) &&
           !word_.occurs_in(first_character(text.substr(end)));
  }

  // \w, as Unicode defines it.
  static const Regex& word() {
    static const Regex regex(R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])");
    return regex;
  }

  const AddedTokens& added_;
  ChainState& state_;
  StagePtr next_;
  Matcher word_{word()};

  std::string before_;        ///< the character before the held text
  std::size_t searched_ = 0;  ///< bytes of the held text in which no token starts
  bool stripping_ = false;    ///< only spaces have followed a token with rstrip
};

}  // namespace

StagePtr extracting(const AddedTokens& added, ChainState& state, StagePtr next) {
  if (added.tokens.empty()) return next;
  return std::make_unique<Extractor>(added, state, std::move(next));
}

}  // namespace snug::data::tokenization
