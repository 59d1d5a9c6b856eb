// A host's strings: as tokens, as rows to learn from, and as prompts.
module;
#include <algorithm>
#include <bit>
#include <cstdint>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

module snug.embed;

import snug.config;
import snug.datasets;
import snug.loader;
import snug.programs;
import snug.snapshots;
import snug.text;
import snug.trainer;
import :state;

namespace snug {
namespace {

void plan_context(HostTrainer& host, Index tokens, bool is_optional = false) {
  host.replan({.task = Task::Generate,
               .input = {std::min(tokens, host.transformer().positions)},
               .is_optional = is_optional});
}

/// Planning takes time, so the context grows by doubling where the budget allows that.
void grow_context(HostTrainer& host, Index tokens) {
  if (host.core->has(Task::Generate) && host.core->input(Task::Generate)[0] >= tokens) return;
  try {
    plan_context(host, static_cast<Index>(std::bit_ceil<std::uint64_t>(tokens)),
                 /*is_optional=*/true);
  } catch (const Error&) {
    plan_context(host, tokens);
  }
}

RowSource source_of(const std::vector<TextRow>& rows) {
  return [&rows](Index index) { return TextView{rows[index].prompt, rows[index].completion}; };
}

/// The source must outlive it.
data::HeldRows rows_of(HostTrainer& host, Index count, const RowSource& source,
                       const Program& program) {
  const auto row_at = [&source](Index index) {
    const auto [prompt, completion] = source(index);
    return data::RowText{prompt, completion};
  };
  return data::rows_in_memory(count, row_at, program.format, host.rows(), host.tokenizer());
}

/// As a step would take a row's prompt, unless the model is known to have learned otherwise.
PromptTokens tokens_of(HostTrainer& host, std::string_view text) {
  const data::RowOptions& rules = host.rows();
  const config::PromptLayout learned =
      host.trained_layout.value_or(host.loaded_layout.value_or(config::PromptLayout::Template));
  return prompt_tokens(text, prompt_layout(host.run, learned), host.tokenizer(),
                       rules.chat_template, /*may_be_rendered=*/!rules.chat);
}

}  // namespace

const config::Transformer& HostTrainer::transformer() const {
  if (run.model.has_task(config::ModelTask::Language)) return *run.model.transformer();
  throw InputError("that call needs a transformer that is a language model");
}

const data::Tokenizer& HostTrainer::tokenizer() {
  if (!loaded_tokenizer) loaded_tokenizer = tokenizer_of(transformer());
  return *loaded_tokenizer;
}

const data::RowOptions& HostTrainer::rows() {
  const data::Tokenizer& loaded = tokenizer();
  if (!row_rules) row_rules = row_options(run, run.data.source, loaded);
  return *row_rules;
}

std::vector<std::int32_t> Trainer::encode(std::string_view text) const {
  const ExclusiveCall call(state_->busy);
  return state_->tokenizer().encode(text);
}

std::string Trainer::decode(std::span<const std::int32_t> ids) const {
  const ExclusiveCall call(state_->busy);
  const data::Tokenizer& tokenizer = state_->tokenizer();
  const Index known = std::max(tokenizer.size(), state_->transformer().vocabulary);
  data::Tokenizer::Decoder pieces(tokenizer);
  std::string bytes;
  for (const data::Token id : ids) {
    if (id < 0 || id >= known)
      throw InputError(std::format("{} is no token's id, from 0 to {}", id, known - 1));
    bytes += pieces.next(id);
  }
  return Decoder("UTF-8").decode(bytes);
}

StepResult Trainer::step(const std::vector<TextRow>& rows) {
  return step(std::ssize(rows), source_of(rows));
}

StepResult Trainer::step(Index count, const RowSource& rows) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  data::HeldRows held;
  return self.step(
      [&] {
        held = rows_of(self, count, rows, self.core->program(Task::Train));
        return count;
      },
      [&] {
        if (held.is_chat) self.trained_layout = config::PromptLayout::Template;
        if (!self.trained_layout) self.trained_layout = config::PromptLayout::Plain;
        data::Loader loader(*held.dataset, {}, {});
        return self.core->step(feed_from(loader, self.ticker(count)), count);
      });
}

Evaluation Trainer::evaluate(const std::vector<TextRow>& rows) {
  return evaluate(std::ssize(rows), source_of(rows));
}

Evaluation Trainer::evaluate(Index count, const RowSource& rows) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const data::DatasetPtr dataset = rows_of(self, count, rows, self.evaluation_program()).dataset;
  data::Loader loader(*dataset, {}, {});
  return self.evaluate(feed_from(loader, self.ticker(dataset->size())), dataset->size());
}

void Trainer::reserve_context(Index tokens) {
  const ExclusiveCall call(state_->busy);
  if (tokens < 1) throw InputError(std::format("a context cannot be {} tokens", tokens));
  plan_context(*state_, tokens);
}

Generation Trainer::generate(std::string_view text, const GenerateOptions& options,
                             const TokenCallback& on_token) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  if (const Index most = most_bytes_per_position * self.transformer().positions;
      std::ssize(text) > most)
    throw InputError(
        std::format("the prompt has {} bytes, but this model takes at most {}", text.size(), most));
  const Prompt prompt(self.transformer(), self.tokenizer(), tokens_of(self, text), options,
                      self.notice);
  grow_context(self, prompt.context());

  // The cache of keys and values takes the place of kept gradients.
  if (self.own_loss) self.own_loss->forget_passes();
  const auto clear = [](const HostTrainer* host) { host->clear_gradients(); };
  const std::unique_ptr<HostTrainer, decltype(clear)> at_exit(&self, clear);
  KeyValueCache cache(*self.core);
  Generation result;
  Decoder decoder("UTF-8");
  const Tick tick = [&](Index) {
    if (self.options.cancelled && self.options.cancelled()) throw Cancelled();
  };
  const auto take = [&](data::Token id, const std::string& bytes) {
    tick(0);
    const std::string piece = decoder.decode(bytes, /*is_last=*/false);
    result.text += piece;
    return !on_token || on_token(id, piece);
  };
  const GenerationReport report = prompt.generate(cache, take, tick);
  result.text += decoder.decode("");
  result.ids = report.token_ids;
  result.ended = report.ended;
  return result;
}

}  // namespace snug
