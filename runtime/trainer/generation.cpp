module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.trainer;

namespace snug {
namespace {

using data::Token;

/// The text that the model has seen, whose keys and values are in its cache.
class Context {
 public:
  Context(const config::Transformer& model, const Program& program, Executor& executor,
          Index capacity)
      : model_(model), program_(program), executor_(executor), capacity_(capacity) {}

  /// The logits for what follows `text`, which has only grown since the last call.
  std::span<const float> after(std::span<const Token> text) {
    // Positions are absolute, so a full cache cannot slide. It starts again from the later half.
    if (std::ssize(text) - first_ > capacity_)
      seen_ = first_ = std::ssize(text) - (seen_ == 0 ? capacity_ : divide_up(capacity_, 2));
    const Index length = std::ssize(text) - first_;
    seen_ = first_ + model_.reusable_tokens(seen_ - first_, seen_ - first_, length);
    Index count = 0;
    for (; seen_ < std::ssize(text); seen_ += count) {
      count = std::min(executor_.micro_batch(), std::ssize(text) - seen_);
      std::copy_n(&text[seen_], count, executor_.view(program_.inputs[0], count).as<Token>());
      executor_.run({.samples = count, .first_sample = seen_ - first_, .text_length = length});
    }
    const TensorView logits = executor_.view(program_.scores, count).row(count - 1);
    if (!all_finite(logits)) throw Error("the model's outputs are not finite");
    return {logits.floats(), static_cast<std::size_t>(logits.elements())};
  }

 private:
  const config::Transformer& model_;
  const Program& program_;
  Executor& executor_;
  Index capacity_;
  Index first_ = 0;  ///< the token at position 0
  Index seen_ = 0;
};

}  // namespace

Prompt::Prompt(const config::Transformer& model, const data::Tokenizer& tokenizer,
               std::vector<Token> ids, const GenerateOptions& options, const Notice& notice)
    : tokenizer_(tokenizer), options_(options), ids_(std::move(ids)) {
  check_options(options);
  if (ids_.empty() && model.first_token) ids_ = {static_cast<Token>(*model.first_token)};
  if (ids_.empty()) throw InputError("the prompt is empty, and the model has no bos_token_id");
  if (const Token most = std::ranges::max(ids_); most >= model.vocabulary)
    throw InputError(std::format("the prompt has the token {}, but the model's vocab_size is {}",
                                 most, model.vocabulary));
  context_ = std::min(size() + options.tokens - 1, model.positions);
  if (context_ < size() + options.tokens - 1)
    notice(std::format(
        "the model has {} positions, so a longer text goes on from its latest tokens", context_));
}

GenerationReport Prompt::generate(
    TrainerCore& trainer, const std::function<bool(Token, const std::string&)>& take) const {
  GenerationReport report{.prompt_ids = ids_, .budget = trainer.report().budget};
  const double began = seconds_now();
  const RandomKey key = RandomKey(options_.seed.value_or(trainer.run().seed)).fork("generate");
  Context context(std::get<config::Transformer>(trainer.run().model.family),
                  trainer.program(Task::Generate), trainer.engine(Task::Generate).executor(),
                  context_);
  data::Tokenizer::Decoder decoder(tokenizer_, /*continues=*/true);
  for (std::vector<Token> text = ids_; std::ssize(report.token_ids) < options_.tokens;) {
    const Token next = sample_token(context.after(text), options_, key.fork(text.size()));
    report.ended = tokenizer_.is_end(next);
    if (report.ended) break;
    text.push_back(next);
    report.token_ids.push_back(next);
    if (!take(next, decoder.next(next))) break;
  }
  report.seconds = seconds_now() - began;
  return report;
}

}  // namespace snug
