module;
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

module snug.jobs;

import snug.snapshots;
import snug.tokenizer;
import snug.trainer;

namespace snug {

GenerationReport generate_run(const config::Run& run, const std::string& text,
                              const GenerateOptions& options,
                              const std::optional<std::filesystem::path>& weights,
                              const std::function<void(std::string_view)>& print,
                              const Listener& listener) {
  const auto* model = std::get_if<config::Transformer>(&run.model.family);
  if (!model)
    throw InputError("only a transformer generates text; for this model, see snug predict");
  const data::Tokenizer tokenizer = tokenizer_of(*model);
  const Prompt prompt(*model, tokenizer, text, options, listener.notice);
  const auto file = weights ? weights : latest_weights(run, listener.notice);
  Ranks alone;
  TrainerCore trainer(
      run, alone,
      {Task::Generate, Shape{prompt.context()}, file, Contents::Weights, listener.notice});
  require_as_trained(run, file, trainer.starting_weights().provenance());
  trainer.samples = prompt.size();
  trainer.terms.other_bytes = bytes_per_token * (prompt.size() + options.tokens - prompt.context());
  trainer.plan();
  trainer.start();

  print(text);
  GenerationReport report = prompt.generate(trainer, [&](data::Token, const std::string& piece) {
    print(piece);
    return true;
  });
  report.text = text + tokenizer.decode(report.token_ids, /*continues=*/true);
  report.measured_peak = peak_resident_bytes();
  return report;
}

}  // namespace snug
