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

}  // namespace

std::string to_text(const TunePreview& preview) {
  const Inspection& data = preview.data;
  return std::format(
      "The first row as the model gets it, with what it learns in ⟦ and ⟧:\n\n{}\n"
      "Rows:    {} to train on, {} held out ({})\n"
      "Tokens:  {}, of which {} are trained\n"
      "Weights: {} are trained, {}\n"
      "Maths:   {}\n"
      "Time:    {}, for at most {} updates\n"
      "Run:     {}\n",
      to_text(data.rows[0]), data.samples, data.held_out, data.form, data.tokens,
      data.trained_tokens, preview.trained_weights, preview.has_lora ? "with LoRA" : "in full",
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
  if (run.validation && run.starting_validation_loss &&
      run.validation->loss >= *run.starting_validation_loss)
    text += "The held-out loss did not fall, so these weights may be worse than the model's own.\n";
  if (run.ended_early)
    text +=
        "To learn the training rows by heart, add --resume --set train.keep=last "
        "--set train.patience=null\n";
  const std::string folder = shell_word(report.preview.file.parent_path().native());
  return text + (report.preview.data.is_chat
                     ? "Try it: snug chat " + folder + '\n'
                     : "Try it: snug generate " + folder + " --prompt TEXT\n");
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
  if (report.answers) {
    object["answer_before"] = Decoder("UTF-8").decode(report.answers->before);
    object["answer_after"] = Decoder("UTF-8").decode(report.answers->after);
  }
  return boost::json::serialize(object);
}

}  // namespace snug
