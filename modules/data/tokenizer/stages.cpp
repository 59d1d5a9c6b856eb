module;
#include <cstddef>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tokenizer;

import :regex;
import :rules;
import :stages;
import :steps;

namespace snug::data::tokenization {
namespace {

Bytes allowance_for(std::string_view text) { return 64 * std::ssize(text); }

StagePtr chain(const std::vector<Step>& steps, ChainState& state, StagePtr next) {
  for (const Step& step : steps | std::views::reverse)
    next =
        std::visit([&](const auto& kind) { return applying(kind, state, std::move(next)); }, step);
  return next;
}

class Collector final : public Stage {
 public:
  explicit Collector(std::string& all) : all_(all) {}

  void write(std::string_view text, bool /*last*/) override { all_ += text; }

 private:
  std::string& all_;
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

Pipeline::Pipeline(const Rules& rules, std::function<void(Token)> take)
    : state_{std::move(take)},
      first_(rules.word_piece ? matching(rules.vocabulary, *rules.word_piece, state_)
                              : merging(rules, state_)) {
  if (rules.adjacency) first_ = segmenting(rules, std::move(first_));
  first_ = chain(rules.steps.pre_tokenizers, state_, std::move(first_));
  first_ = extracting(rules.normalized_added, state_, std::move(first_));
  first_ = chain(rules.steps.normalizers, state_, std::move(first_));
  first_ = extracting(rules.raw_added, state_, std::move(first_));
}

void Pipeline::write(std::string_view text, bool last) {
  state_.allowance += allowance_for(text);
  first_->write(text, last);
  if (!last) return;
  state_.place = Place::Start;
  state_.allowance = 0;
}

std::string normalized(const std::vector<Step>& normalizers, std::string_view text) {
  std::string result;
  ChainState state{.allowance = allowance_for(text)};
  chain(normalizers, state, std::make_unique<Collector>(result))->write(text, true);
  return result;
}

}  // namespace snug::data::tokenization
