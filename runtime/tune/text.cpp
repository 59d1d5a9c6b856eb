// A tuning's preview and result, as text and JSON.
module;
#include <boost/json.hpp>
#include <filesystem>
#include <format>
#include <optional>
#include <string>

module snug.tune;

import snug.textio;

namespace snug {
namespace {

std::string roughly(double seconds) {
  if (seconds < 60) return "under a minute";
  if (seconds < 90 * 60) return std::format("about {:.0f} min", seconds / 60);
  return std::format("about {:.1f} h", seconds / 3600);
}

std::string against(const Baseline& baseline, const Evaluation& result) {
  const double score = (baseline.is_rmse ? result.rmse : result.accuracy).value_or(0);
  const std::string text = baseline.is_rmse
                               ? std::format("Held-out RMSE {:.6g}, against {:.6g} for {}\n", score,
                                             baseline.score, baseline.guess)
                               : std::format("Held-out accuracy {:.1f}%, against {:.1f}% for {}\n",
                                             100 * score, 100 * baseline.score, baseline.guess);
  const bool is_better = baseline.is_rmse ? score < baseline.score : score > baseline.score;
  return is_better ? text
                   : text + "That is no better, so the inputs may tell little of the target.\n";
}

std::string warning_on(const TrainReport& run) {
  const bool is_worse = run.validation && run.starting_validation_loss &&
                        run.validation->loss >= *run.starting_validation_loss;
  return is_worse ? "The held-out loss did not fall, so these weights may be worse than the "
                    "model's own.\n"
                  : "";
}

}  // namespace

std::string to_text(const TunePreview& preview) {
  const Inspection& data = preview.data;
  std::string text;
  if (data.tokens > 0)
    text += std::format("The first row as the model gets it{}:\n\n{}\n",
                        data.texts_per_row > 1 ? "" : ", with what it learns in ⟦ and ⟧",
                        to_text(data.rows[0]));
  if (!preview.task.empty()) text += std::format("Task:    {}\n", preview.task);
  text += std::format("Rows:    {} to train on, {} held out ({})\n", data.samples, data.held_out,
                      data.form);
  if (data.trained_tokens > 0)
    text += std::format("Tokens:  {}, of which {} are trained\n", data.tokens, data.trained_tokens);
  return text + std::format(
                    "Weights: {} are trained, {}\n"
                    "Maths:   {}\n"
                    "Time:    {}, for at most {} updates\n"
                    "Run:     {}\n",
                    preview.trained_weights, preview.has_lora ? "with LoRA" : "in full",
                    precision_text(preview.arithmetic), roughly(preview.seconds), preview.updates,
                    preview.file.string());
}

std::string to_text(const TuneReport& report) {
  const TrainReport& run = report.training;
  if (run.stopped) return "The same command with --resume goes on.\n";
  std::string text;
  if (report.answers)
    text += std::format("The first row's answer\n  before: {}\n  after:  {}\n",
                        report.answers->before, report.answers->after);
  const std::optional<Baseline>& baseline = report.preview.baseline;
  if (baseline && run.validation) text += against(*baseline, *run.validation);
  text += warning_on(run);
  if (run.ended_early && !baseline)
    text +=
        "To learn the training rows by heart, add --resume --set train.keep=last "
        "--set train.patience=null\n";
  return text + "Try it: " + report.preview.try_it + '\n';
}

std::string to_json(const TuneReport& report) {
  boost::json::parse_options exactly;
  exactly.numbers = boost::json::number_precision::precise;
  auto object = boost::json::parse(to_json(report.training), {}, exactly).as_object();
  const TunePreview& preview = report.preview;
  object.insert({{"validation_loss_before", nullptr},
                 {"form", preview.data.form},
                 {"samples", preview.data.samples},
                 {"held_out", preview.data.held_out},
                 {"tokens", preview.data.tokens},
                 {"trained_tokens", preview.data.trained_tokens},
                 {"trained_weights", preview.trained_weights},
                 {"estimated_seconds", preview.seconds}});
  if (preview.baseline)
    object[preview.baseline->is_rmse ? "baseline_rmse" : "baseline_accuracy"] =
        preview.baseline->score;
  if (report.answers) {
    object["answer_before"] = Decoder("UTF-8").decode(report.answers->before);
    object["answer_after"] = Decoder("UTF-8").decode(report.answers->after);
  }
  return boost::json::serialize(object);
}

}  // namespace snug
