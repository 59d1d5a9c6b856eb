module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

module snug.trainer;

import snug.config;
import snug.executor;
import snug.plugins;
import snug.report;
import snug.tokenizer;
import :output_folder;
import :tokens;

namespace snug {
namespace {

using data::Token;

/// Of the prompt at a time. More gain no speed, and each has a row of logits.
constexpr Index most_tokens_at_once = 128;

std::vector<Token> prompt_ids(const config::Transformer& model, const data::Tokenizer& tokenizer,
                              const std::string& prompt) {
  std::vector<Token> ids = tokenizer.encode(prompt);
  if (ids.empty() && model.first_token) ids = {static_cast<Token>(*model.first_token)};
  if (ids.empty()) throw InputError("the prompt is empty, and the model has no bos_token_id");
  if (const Token most = std::ranges::max(ids); most >= model.vocabulary)
    throw InputError(std::format("the prompt has the token {}, but the model's vocab_size is {}",
                                 most, model.vocabulary));
  return ids;
}

/// Adding Gumbel noise to the scores and taking the greatest draws from their softmax.
Token choose(std::span<const float> logits, const GenerateOptions& options, RandomKey key) {
  if (options.temperature == 0)
    return static_cast<Token>(std::ranges::max_element(logits) - logits.begin());
  std::vector<float> best(std::min(options.top_k.value_or(0), std::ssize(logits)));
  std::ranges::partial_sort_copy(logits, best, std::greater{});
  Token chosen = 0;
  double most = std::numeric_limits<double>::lowest();
  for (Token id = 0; id < std::ssize(logits); ++id) {
    if (!best.empty() && logits[id] < best.back()) continue;
    const double uniform = (static_cast<double>(key.fork(id).bits() >> 12) + 0.5) * 0x1p-52;
    const double score = logits[id] - options.temperature * std::log(-std::log(uniform));
    if (score > most) {
      most = score;
      chosen = id;
    }
  }
  return chosen;
}

/// The text that the model has seen, whose keys and values are in its cache.
class Context {
 public:
  Context(const Program& program, Executor& executor, Index capacity)
      : program_(program), executor_(executor), capacity_(capacity) {}

  /// The logits for what follows `text`, which has only grown since the last call.
  std::span<const float> after(std::span<const Token> text) {
    // Positions are absolute, so a full cache cannot slide. It starts again from the later half.
    if (std::ssize(text) - first_ > capacity_)
      seen_ = first_ = std::ssize(text) - (seen_ == 0 ? capacity_ : divide_up(capacity_, 2));
    Index count = 0;
    for (; seen_ < std::ssize(text); seen_ += count) {
      count = std::min(executor_.micro_batch(), std::ssize(text) - seen_);
      std::copy_n(&text[seen_], count, executor_.view(program_.inputs[0], count).as<Token>());
      executor_.run({.samples = count, .first_sample = seen_ - first_});
    }
    const TensorView logits = executor_.view(program_.scores, count).row(count - 1);
    if (!all_finite(logits)) throw Error("the model's outputs are not finite");
    return {logits.floats(), static_cast<std::size_t>(logits.elements())};
  }

 private:
  const Program& program_;
  Executor& executor_;
  Index capacity_;
  Index first_ = 0;  ///< the token at position 0
  Index seen_ = 0;
};

}  // namespace

GenerationReport generate_run(const config::Run& run, const GenerateOptions& options,
                              const std::function<void(std::string_view)>& print,
                              const Listener& listener) {
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  if (!model)
    throw InputError("only a transformer generates text; for this model, see snug predict");
  const data::Tokenizer tokenizer = tokenizer_of(*model);
  GenerationReport report{.prompt_ids = prompt_ids(*model, tokenizer, options.prompt),
                          .text = options.prompt};
  std::vector<Token> text = report.prompt_ids;
  const Index longest = std::ssize(text) + options.tokens;
  const Index capacity = std::min(longest - 1, model->positions);
  if (capacity < longest - 1)
    listener.notice(std::format(
        "the model has {} positions, so a longer text goes on from its latest tokens", capacity));

  Programs programs;
  const Program& program = programs.emplace_back(
      prediction_program(network_of(run.model, {1}, capacity), Graph(cpu_for(run))));
  const auto file = options.weights ? options.weights : latest_weights(run, listener);
  const StartingWeights start(program, file, run.seed);
  require_as_trained(run, file, start.provenance());
  start.keep_bf16(programs);
  constexpr Bytes per_token = 256;  // its id and its text, as they grow and as JSON
  const Fit fit =
      fit_budget(run, Catalog(),
                 {.main = programs,
                  .batch = std::min({std::ssize(text), capacity, most_tokens_at_once}),
                  .checkpointing = {"none"},
                  .other_bytes = per_token * longest + size_of(DType::F32) * model->vocabulary},
                 listener);
  const Storage storage(run, fit.report);
  Executor executor(program.graph, fit.main.micro_batch, fit.main.plans[0], storage.space());
  start.load(program.graph, executor);

  const double began = seconds_now();
  print(options.prompt);
  for (Context context(program, executor, capacity); std::ssize(text) < longest;) {
    const RandomKey key = RandomKey(run.seed).fork("generate").fork(text.size());
    const Token next = choose(context.after(text), options, key);
    report.ended = tokenizer.is_end(next);
    if (report.ended) break;
    text.push_back(next);
    report.token_ids.push_back(next);
    const std::string piece = tokenizer.decode(next);
    report.text += piece;
    print(piece);
  }
  report.seconds = seconds_now() - began;
  report.budget = fit.report.budget;
  report.measured_peak = peak_resident_bytes();
  return report;
}

}  // namespace snug
