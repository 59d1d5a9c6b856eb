// Cutting a text at the matches of a pattern, or into BERT's words.
module;
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

module snug.tokenizer;

import :characters;
import :regex;
import :stages;
import :steps;

namespace snug::data::tokenization {
namespace {

class Splitter final : public Scanner {
 public:
  Splitter(const Split& split, ChainState& state, StagePtr next)
      : split_(split), state_(state), matcher_(split.regex), next_(std::move(next)) {}

 private:
  std::size_t scan(std::string_view text, bool last) override {
    std::string_view rest = text;
    while (!rest.empty()) {
      const auto [first, end] = matcher_.find(rest, last);
      if (first > 0) pass(rest.substr(0, first), false, last || end > first);
      if (end > first) pass(rest.substr(first, end - first), true, true);
      rest.remove_prefix(end);
      if (end == first) break;
    }
    if (last) close();
    return text.size() - rest.size();
  }

  /// Passes on a match, or some of the gap between two.
  void pass(std::string_view text, bool matched, bool complete) {
    const bool delimiter = matched != split_.invert;
    const bool same_gap = !matched && open_ == delimiter;
    if (open_ && !same_gap && !joins(*open_, delimiter)) close();
    if (delimiter && split_.behavior == Behavior::Removed) {
      state_.leave_start();
      return;
    }
    const bool ends = complete && split_.behavior == Behavior::Isolated;
    next_->write(text, ends);
    open_ = ends ? std::nullopt : std::optional(delimiter);
  }

  bool joins(bool delimiter_before, bool delimiter) const {
    switch (split_.behavior) {
      case Behavior::Contiguous:
        return delimiter_before == delimiter;
      case Behavior::MergedWithPrevious:
        return !delimiter_before && delimiter;
      case Behavior::MergedWithNext:
        return delimiter_before && !delimiter;
      default:
        return false;
    }
  }

  void close() {
    if (open_.has_value()) next_->write({}, true);
    open_.reset();
  }

  const Split& split_;
  ChainState& state_;
  Matcher matcher_;
  StagePtr next_;
  std::optional<bool> open_;  ///< if a piece is under way: whether it ends in a delimiter
};

class WordSplitter final : public Stage {
 public:
  WordSplitter(ChainState& state, StagePtr next) : state_(state), next_(std::move(next)) {}

  void write(std::string_view text, bool last) override {
    std::size_t word = 0;
    for (std::size_t at = 0; at < text.size();) {
      const std::string_view character = first_character(text.substr(at));
      const char32_t code = code_of(character);
      if (const bool is_dropped = is_space(code); is_dropped || is_punctuation(code)) {
        next_->write(text.substr(word, at - word), true);
        if (is_dropped)
          state_.leave_start();
        else
          next_->write(character, true);
        word = at + character.size();
      }
      at += character.size();
    }
    next_->write(text.substr(word), last);
  }

 private:
  ChainState& state_;
  StagePtr next_;
};

}  // namespace

StagePtr applying(const SplitWords& /*step*/, ChainState& state, StagePtr next) {
  return std::make_unique<WordSplitter>(state, std::move(next));
}

StagePtr applying(const Split& step, ChainState& state, StagePtr next) {
  return std::make_unique<Splitter>(step, state, std::move(next));
}

}  // namespace snug::data::tokenization
