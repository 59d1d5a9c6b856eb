module;
#include <algorithm>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>

module snug.generation;

import snug.datasets;
import snug.snapshots;
import snug.weights;

namespace snug {
namespace {

namespace fs = std::filesystem;

const config::Transformer& transformer_of(const config::Run& run) {
  if (run.model.has_task(config::ModelTask::Language)) return *run.model.transformer();
  throw InputError("only a language model generates text; for this model, see snug predict");
}

/// Merging an adapter widens a BF16 base to float32, which the budget of its training may not hold.
/// The snapshot of the same update has them apart.
std::optional<fs::path> smaller_snapshot(const config::Run& run, const fs::path& weights) {
  if (!run.output.dir || weights != weights_in(*run.output.dir)) return std::nullopt;
  const std::optional<Index> step = step_of(data::open_safetensors(weights).metadata);
  const fs::path snapshot = snapshot_in(*run.output.dir, step.value_or(0));
  if (std::error_code absent; fs::file_size(snapshot, absent) >= fs::file_size(weights))
    return std::nullopt;
  return snapshot_behind(run, weights);
}

}  // namespace

Generator::Generator(const config::Run& run, std::optional<fs::path> weights, Notice notice)
    : run_(run),
      model_(transformer_of(run)),
      notice_(std::move(notice)),
      tokenizer_(tokenizer_of(model_)),
      is_chosen_(weights.has_value()),
      weights_(is_chosen_ ? std::move(weights) : latest_weights(run, notice_)) {}

Prompt Generator::prompt(std::string_view text, const GenerateOptions& options) const {
  const config::PromptLayout layout = prompt_layout(run_, weights_);
  const auto chat =
      layout == config::PromptLayout::Template ? chat_template_of(model_) : std::nullopt;
  return prompt(prompt_tokens(text, layout, tokenizer_, chat, /*may_be_rendered=*/!run_.data.chat),
                options);
}

Prompt Generator::prompt(PromptTokens tokens, const GenerateOptions& options) const {
  return {model_, tokenizer_, std::move(tokens), options, notice_};
}

void Generator::open_weights(const std::optional<fs::path>& file, Index positions) {
  trainer_.emplace(
      run_, alone_,
      TrainerSetup{Task::Generate, Shape{positions}, file, Contents::Weights, notice_});
}

bool Generator::open_unmerged(Index positions) {
  if (!weights_ || is_chosen_) return false;
  const auto snapshot = run_.model.quantize ? unmerged_if_quantized(run_, weights_, notice_)
                                            : smaller_snapshot(run_, *weights_);
  if (!snapshot || snapshot == weights_) return false;
  try {
    open_weights(snapshot, positions);
    const StartingWeights& weights = trainer_->starting_weights();
    if (!weights.needs_base()) return true;
    if (!trainer_->is_narrow() && !run_.model.quantize) return false;
    weights.check(trainer_->graph());
    return true;
  } catch (const InputError& error) {
    notice_(std::format(
        "using the merged weights, which {}: {}",
        run_.model.quantize ? "are quantised with the adapter in them" : "may need more memory",
        error.what()));
    return false;
  }
}

TrainerCore& Generator::open(Index positions, Bytes other_bytes) {
  if (!open_unmerged(positions)) open_weights(weights_, positions);
  TrainerCore& trainer = *trainer_;
  require_as_trained(run_, weights_, trainer.starting_weights().provenance());
  trainer.terms.other_bytes = other_bytes;
  cache_.emplace(trainer);
  return trainer;
}

void Generator::start(const Prompt& prompt) {
  TrainerCore& trainer =
      open(prompt.context(), bytes_per_token * (prompt.longest_text() - prompt.context()));
  trainer.samples = prompt.size();
  trainer.plan();
  trainer.start();
}

Index Generator::start(Index most, Index least, Bytes other_bytes) {
  TrainerCore& trainer = open(most, other_bytes);
  const auto fits_in_memory = [&] {
    try {
      trainer.plan();
      return !trainer.report().disk.is_used();
    } catch (const BudgetError&) {
      return false;
    }
  };
  Index positions = most;
  while (positions > least && !fits_in_memory()) {
    positions = std::max(positions / 2, least);
    trainer.add(Task::Generate, Shape{positions});
  }
  if (positions == least) trainer.plan();
  trainer.start();
  return positions;
}

GenerationReport Generator::generate(const Prompt& prompt, const TextSink& print,
                                     const Tick& tick) {
  const auto take = [&](data::Token, const std::string& piece) { return print(piece); };
  GenerationReport report = prompt.generate(*cache_, take, tick);
  report.text = tokenizer_.decode(report.token_ids, /*continues=*/!prompt.is_question());
  report.measured_peak = peak_resident_bytes();
  return report;
}

}  // namespace snug
