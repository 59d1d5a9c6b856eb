module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.trainer;

namespace snug {

using data::Token;

std::span<const float> KeyValueCache::logits_after(std::span<const Token> text, const Tick& tick) {
  const auto& model = std::get<config::Transformer>(trainer_.run().model.family);
  const Program& program = trainer_.program(Task::Generate);
  Executor& executor = trainer_.engine(Task::Generate).executor();
  const Index length = std::ssize(text);
  // The last token is computed in any case, for its logits.
  const Index shared = std::ranges::mismatch(held_, text.first(length - 1)).in1 - held_.begin();
  Index seen = model.reusable_tokens(std::ssize(held_), shared, length);
  held_.clear();
  Index count = 0;
  for (; seen < length; seen += count) {
    if (count > 0 && tick) tick(seen);
    count = std::min(executor.micro_batch(), length - seen);
    std::copy_n(&text[seen], count, executor.view(program.inputs[0], count).as<Token>());
    executor.run({.samples = count, .first_sample = seen, .text_length = length});
  }
  held_.assign(text.begin(), text.end());
  const TensorView logits = executor.view(program.scores, count).row(count - 1);
  if (!all_finite(logits)) throw Error("the model's outputs are not finite");
  return {logits.floats(), static_cast<std::size_t>(logits.elements())};
}

PromptTokens prompt_tokens(std::string_view text, config::PromptLayout layout,
                           const data::Tokenizer& tokenizer,
                           const std::optional<data::ChatTemplate>& chat, bool may_be_rendered) {
  if (layout == config::PromptLayout::Alpaca &&
      text.find(data::alpaca_opening) == std::string_view::npos)
    return {.ids = tokenizer.encode(data::alpaca_turn(text)), .is_question = true};
  if (layout != config::PromptLayout::Template) return {tokenizer.encode(text)};
  if (!chat) throw InputError("data.chat is true, but the model has no chat template");
  const std::optional<Token> end = chat->end_of_turn(tokenizer);
  if (may_be_rendered && chat->is_rendered(text, tokenizer)) return {tokenizer.encode(text), end};
  data::Conversation conversation;
  conversation.add("user", std::string(text));
  return {chat->prompt(conversation, tokenizer), end, /*is_question=*/true};
}

Prompt::Prompt(const config::Transformer& model, const data::Tokenizer& tokenizer,
               PromptTokens tokens, const GenerateOptions& options, const Notice& notice)
    : tokenizer_(tokenizer), options_(options), tokens_(std::move(tokens)) {
  check_options(options);
  std::vector<Token>& ids = tokens_.ids;
  if (ids.empty() && model.first_token) ids = {static_cast<Token>(*model.first_token)};
  if (ids.empty()) throw InputError("the prompt is empty, and the model has no bos_token_id");
  if (const Token most = std::ranges::max(ids); most >= model.vocabulary)
    throw InputError(std::format("the prompt has the token {}, but the model's vocab_size is {}",
                                 most, model.vocabulary));
  context_ = std::min(longest_text() - 1, model.positions);
  if (context_ < longest_text() - 1)
    notice(std::format(
        "the model has {} positions, so a longer text goes on from its latest tokens", context_));
}

GenerationReport Prompt::generate(KeyValueCache& cache,
                                  const std::function<bool(Token, const std::string&)>& take,
                                  const Tick& tick) const {
  const TrainerCore& trainer = cache.trainer();
  GenerationReport report{.prompt_ids = tokens_.ids, .budget = trainer.report().budget};
  const double began = seconds_now();
  const RandomKey key = RandomKey(options_.seed.value_or(trainer.run().seed)).fork("generate");
  data::Tokenizer::Decoder decoder(tokenizer_, /*continues=*/!is_question());
  Index first = std::max<Index>(size() - context_, 0);  // the token at position 0
  for (std::vector<Token> text = tokens_.ids; std::ssize(text) < longest_text();) {
    // Positions are absolute, so a full cache cannot slide. It starts again from the later half.
    if (std::ssize(text) - first > context_) first = std::ssize(text) - divide_up(context_, 2);
    const Token next = sample_token(cache.logits_after(std::span(text).subspan(first), tick),
                                    options_, key.fork(text.size()));
    report.ended = tokenizer_.is_end(next) || next == tokens_.end_of_turn;
    if (report.ended) break;
    text.push_back(next);
    report.token_ids.push_back(next);
    if (!take(next, decoder.next(next))) break;
  }
  report.seconds = seconds_now() - began;
  return report;
}

}  // namespace snug
