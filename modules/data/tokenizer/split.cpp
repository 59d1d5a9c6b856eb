// The pre-tokenizers.
module;
#include <cstddef>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

module snug.tokenizer;

import :regex;
import :rules;
import :stages;

namespace snug::data::bpe {
namespace {

class Splitter final : public Scanner {
 public:
  Splitter(const Split& split, StagePtr next)
      : split_(split), matcher_(split.regex), next_(std::move(next)) {}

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
    if (delimiter && split_.behavior == Behavior::Removed) return;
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
  Matcher matcher_;
  StagePtr next_;
  std::optional<bool> open_;  ///< if a piece is under way: whether it ends in a delimiter
};

class Prefixer final : public Stage {
 public:
  explicit Prefixer(StagePtr next) : next_(std::move(next)) {}

  void write(std::string_view text, bool last) override {
    if (!started_ && !text.empty() && text[0] != ' ') next_->write(" ", false);
    started_ = !last && (started_ || !text.empty());
    next_->write(text, last);
  }

 private:
  StagePtr next_;
  bool started_ = false;
};

}  // namespace

void check_length(std::string_view text) {
  constexpr Bytes longest = 256 * kib;
  if (std::ssize(text) > longest)
    throw Unencodable(
        std::format("a word or a run of spaces is longer than {} KiB; break it up or remove it",
                    longest / kib));
}

void Scanner::write(std::string_view text, bool last) {
  if (held_.empty()) {
    held_ = text.substr(scan(text, last));
  } else {
    held_ += text;
    // Waiting for twice as much keeps the time linear, however small the parts are.
    if (!last && held_.size() < 2 * undecided_) return;
    held_.erase(0, scan(held_, last));
  }
  undecided_ = held_.size();
  check_length(held_);
}

StagePtr splitting(const Split& split, StagePtr next) {
  return std::make_unique<Splitter>(split, std::move(next));
}

StagePtr prefixing(StagePtr next) { return std::make_unique<Prefixer>(std::move(next)); }

}  // namespace snug::data::bpe
