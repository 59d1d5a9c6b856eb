// A host's strings: as tokens, as rows to learn from, and as prompts.
module;
#include <algorithm>
#include <bit>
#include <cstdint>
#include <format>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

module snug.embed;

import snug.config;
import snug.loader;
import snug.programs;
import snug.report;
import snug.sampling;
import snug.snapshots;
import snug.text;
import snug.trainer;
import :state;

namespace snug {
namespace {

/// The rows must outlive it.
data::DatasetPtr dataset_of(HostTrainer& host, const std::vector<TextRow>& rows,
                            const Program& program) {
  const config::Transformer& model = host.transformer();
  const auto row_at = [&rows](Index index) {
    return data::RowText{rows[index].prompt, rows[index].completion};
  };
  return data::rows_in_memory(
      std::ssize(rows), row_at, program.format,
      {.truncate = host.run.data.source.truncate, .end = end_token_of(model, host.tokenizer())},
      host.tokenizer());
}

}  // namespace

const config::Transformer& HostTrainer::transformer() const {
  if (const auto* model = std::get_if<config::Transformer>(&run.model.family)) return *model;
  throw InputError("that call needs a transformer");
}

const data::Tokenizer& HostTrainer::tokenizer() {
  if (!loaded_tokenizer) loaded_tokenizer = tokenizer_of(transformer());
  return *loaded_tokenizer;
}

void HostTrainer::reserve_context(Index needed, Index wanted) {
  if (core->has(Task::Generate) && core->inputs(Task::Generate)[0][0] >= needed) return;
  may_replan(
      [&] { core->add(Task::Generate, {Shape{std::min(wanted, transformer().positions)}}); });
}

std::vector<std::int32_t> Trainer::encode(std::string_view text) const {
  const ExclusiveCall call(state_->busy);
  return state_->tokenizer().encode(text);
}

std::string Trainer::decode(std::span<const std::int32_t> ids) const {
  const ExclusiveCall call(state_->busy);
  const data::Tokenizer& tokenizer = state_->tokenizer();
  const Index known = std::max(tokenizer.size(), state_->transformer().vocabulary);
  std::string bytes;
  for (const data::Token id : ids) {
    if (id < 0 || id >= known)
      throw InputError(std::format("{} is no token's id, from 0 to {}", id, known - 1));
    bytes += tokenizer.decode(id);
  }
  return Decoder("UTF-8").decode(bytes);
}

StepResult Trainer::step(const std::vector<TextRow>& rows) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  data::DatasetPtr dataset;
  return self.step(
      [&] { return (dataset = dataset_of(self, rows, self.core->program(Task::Train)))->size(); },
      [&] {
        data::Loader loader(*dataset, {}, {});
        return self.core->step(feed_from(loader, self.ticker(dataset->size())), dataset->size());
      });
}

Evaluation Trainer::evaluate(const std::vector<TextRow>& rows) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const data::DatasetPtr dataset = dataset_of(self, rows, self.evaluation_program());
  data::Loader loader(*dataset, {}, {});
  return self.evaluate(feed_from(loader, self.ticker(dataset->size())), dataset->size());
}

void Trainer::reserve_context(Index tokens) {
  const ExclusiveCall call(state_->busy);
  if (tokens < 1) throw InputError(std::format("a context cannot be {} tokens", tokens));
  state_->reserve_context(std::min(tokens, state_->transformer().positions), tokens);
}

Generation Trainer::generate(std::string_view text, const GenerateOptions& options,
                             const TokenCallback& on_token) {
  State& self = *state_;
  const ExclusiveCall call(self.busy);
  const Prompt prompt(self.transformer(), self.tokenizer(), text, options, self.notice);
  // Planning takes time, so the context grows by doubling.
  self.reserve_context(prompt.context(),
                       static_cast<Index>(std::bit_ceil<std::uint64_t>(prompt.context())));

  // The cache of keys and values takes the place of kept gradients.
  if (self.own_loss) self.own_loss->forget_passes();
  const auto clear = [](const HostTrainer* host) { host->scale_gradients(0); };
  const std::unique_ptr<HostTrainer, decltype(clear)> at_exit(&self, clear);
  Generation result;
  Decoder decoder("UTF-8");
  const GenerationReport report =
      prompt.generate(*self.core, [&](data::Token id, const std::string& bytes) {
        if (self.options.cancelled && self.options.cancelled()) throw Cancelled();
        const std::string piece = decoder.decode(bytes, /*is_last=*/false);
        result.text += piece;
        return !on_token || on_token(id, piece);
      });
  result.text += decoder.decode("");
  result.ids = report.token_ids;
  result.ended = report.ended;
  return result;
}

}  // namespace snug
