// The stages that change text.
module;
#include <algorithm>
#include <cstddef>
#include <memory>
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

std::string_view ascii_start(std::string_view text) {
  return {text.begin(),
          std::ranges::find_if(text, [](unsigned char byte) { return byte >= 0x80; })};
}

/// A stage that gathers its output, and passes it on in large parts.
class Rewriter : public Scanner {
 public:
  Rewriter(ChainState& state, StagePtr next) : state_(state), next_(std::move(next)) {}

 protected:
  /// Adds the result for the start of `text` to the output. Returns how many bytes that was for,
  /// or 0 if it depends on further text.
  virtual std::size_t rewrite(std::string_view text, bool last) = 0;

  std::string& output() { return output_; }
  /// Adds any ASCII at the start of `text` as it is, and returns its size.
  std::size_t keep_ascii(std::string_view text) {
    const std::string_view ascii = ascii_start(text);
    output_ += ascii;
    return ascii.size();
  }
  ChainState& state() const { return state_; }
  /// Whether the piece has no output yet.
  bool is_fresh() const { return !passed_ && output_.empty(); }
  /// What comes next does not stem from the first character of the text.
  void note_drop() const {
    if (is_fresh()) state_.leave_start();
  }

 private:
  std::size_t scan(std::string_view text, bool last) final {
    std::size_t done = 0;
    for (std::size_t size = 1; size > 0 && done < text.size(); done += size) {
      size = rewrite(text.substr(done), last);
      if (std::ssize(output_) > 16 * kib) pass(false);
    }
    pass(last);
    return done;
  }

  void pass(bool last) {
    passed_ = !last && !is_fresh();
    next_->write(output_, last);
    output_.clear();
  }

  ChainState& state_;
  StagePtr next_;
  std::string output_;
  bool passed_ = false;
};

class Replacer final : public Rewriter {
 public:
  Replacer(const Replace& step, ChainState& state, StagePtr next)
      : Rewriter(state, std::move(next)), content_(step.content), matcher_(step.regex) {}

 private:
  std::size_t rewrite(std::string_view text, bool last) override {
    const auto [first, end] = matcher_.find(text, last);
    output() += text.substr(0, first);
    if (end == first) return end;
    // `tokenizers` takes the content to stem from the last character of the match.
    if (content_.empty() || end > first_character(text).size()) note_drop();
    state().allowance -= std::ssize(content_);
    if (state().allowance < 0) throw Unencodable("the Replace steps write far more than they read");
    output() += content_;
    return end;
  }

  const std::string& content_;
  Matcher matcher_;
};

class Stripper final : public Rewriter {
 public:
  Stripper(Strip step, ChainState& state, StagePtr next)
      : Rewriter(state, std::move(next)), step_(step) {}

 private:
  std::size_t rewrite(std::string_view text, bool last) override {
    const bool at_left = step_.left && is_fresh() && state().place != Place::Following;
    if (const std::size_t spaces = at_left ? text.size() - without_first_spaces(text).size() : 0) {
      note_drop();
      return spaces;
    }
    const std::string_view kept = step_.right ? without_last_spaces(text) : text;
    output() += kept;
    return last ? text.size() : kept.size();
  }

  Strip step_;
};

class FormNormalizer final : public Rewriter {
 public:
  FormNormalizer(NormalForm form, ChainState& state, StagePtr next)
      : Rewriter(state, std::move(next)), form_(form) {}

 private:
  std::size_t rewrite(std::string_view text, bool last) override {
    // ASCII stays as it is, unless a mark follows.
    if (const std::size_t ascii = ascii_start(text).size(); ascii > 1) {
      output() += text.substr(0, ascii - 1);
      return ascii - 1;
    }
    std::size_t end = first_character(text).size();
    while (end < text.size() && !starts_segment(code_of(text.substr(end)), form_))
      end += first_character(text.substr(end)).size();
    if (end == text.size() && !last) return 0;
    check_length(text.substr(0, end));
    append_normalized(output(), text.substr(0, end), form_);
    return end;
  }

  NormalForm form_;
};

class Lowercaser final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::size_t rewrite(std::string_view text, bool /*last*/) override {
    const std::string_view ascii = ascii_start(text);
    for (const char letter : ascii)
      output() += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    if (!ascii.empty()) return ascii.size();
    append_lowercase(output(), code_of(text));
    return first_character(text).size();
  }
};

class AccentStripper final : public Rewriter {
 public:
  AccentStripper(StripAccents step, ChainState& state, StagePtr next)
      : Rewriter(state, std::move(next)),
        is_accent_(step.only_nonspacing ? is_nonspacing_mark : is_mark) {}

 private:
  std::size_t rewrite(std::string_view text, bool /*last*/) override {
    if (const std::size_t kept = keep_ascii(text)) return kept;
    const std::string_view character = first_character(text);
    if (is_accent_(code_of(character)))
      note_drop();
    else
      output() += character;
    return character.size();
  }

  bool (*is_accent_)(char32_t);
};

class ChineseSpacer final : public Rewriter {
 public:
  using Rewriter::Rewriter;

 private:
  std::size_t rewrite(std::string_view text, bool /*last*/) override {
    if (const std::size_t kept = keep_ascii(text)) return kept;
    const std::string_view character = first_character(text);
    if (is_chinese(code_of(character)))
      output().append(" ").append(character).append(" ");
    else
      output() += character;
    return character.size();
  }
};

class Prepender final : public Stage {
 public:
  Prepender(const Prepend& step, ChainState& state, StagePtr next)
      : step_(step), state_(state), next_(std::move(next)) {}

  void write(std::string_view text, bool last) override {
    if (!started_ && !text.empty() && is_due(text)) next_->write(step_.content, false);
    started_ = started_ || !text.empty();
    next_->write(text, last);
    if (last && std::exchange(started_, false)) state_.leave_start();
  }

 private:
  bool is_due(std::string_view text) const {
    if (step_.unless_present && text.starts_with(step_.content)) return false;
    if (state_.place == Place::Following) return step_.when_following;
    return !step_.first_only || state_.place == Place::Start;
  }

  const Prepend& step_;
  ChainState& state_;
  StagePtr next_;
  bool started_ = false;
};

}  // namespace

StagePtr applying(const Replace& step, ChainState& state, StagePtr next) {
  return std::make_unique<Replacer>(step, state, std::move(next));
}

StagePtr applying(const Prepend& step, ChainState& state, StagePtr next) {
  return std::make_unique<Prepender>(step, state, std::move(next));
}

StagePtr applying(const Strip& step, ChainState& state, StagePtr next) {
  return std::make_unique<Stripper>(step, state, std::move(next));
}

StagePtr applying(const NormalForm& step, ChainState& state, StagePtr next) {
  return std::make_unique<FormNormalizer>(step, state, std::move(next));
}

StagePtr applying(const Lowercase& /*step*/, ChainState& state, StagePtr next) {
  return std::make_unique<Lowercaser>(state, std::move(next));
}

StagePtr applying(const StripAccents& step, ChainState& state, StagePtr next) {
  return std::make_unique<AccentStripper>(step, state, std::move(next));
}

StagePtr applying(const SpaceChinese& /*step*/, ChainState& state, StagePtr next) {
  return std::make_unique<ChineseSpacer>(state, std::move(next));
}

}  // namespace snug::data::tokenization
