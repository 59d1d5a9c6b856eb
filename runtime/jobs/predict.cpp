module;
#include <algorithm>
#include <cmath>
#include <filesystem>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>

module snug.jobs;

import snug.arrays;
import snug.datasets;
import snug.programs;
import snug.snapshots;
import snug.tables;
import snug.trainer;
import :session;

namespace snug {
namespace {

using Path = std::filesystem::path;

Shape input_shape(const config::Run& run, const Path& file,
                  const std::optional<data::Array>& array) {
  if (const auto* model = std::get_if<config::Sequential>(&run.model.family)) return model->input;
  if (!array) throw InputError(file.string() + " is no NPY or IDX file of token ids");
  return token_shape(*array);
}

/// Turns the model's outputs for one sample into what the user asked about.
class Reading {
 public:
  /// `is_binary` says that each float output is the logit of a target that is 0 or 1.
  Reading(const data::Field& target, data::Preparation preparation, bool is_binary)
      : classes_(target.ids),
        width_(target.shape.elements()),
        schema_(std::move(preparation.schema)),
        scaling_(std::move(preparation.target_scaling)),
        is_binary_(classes_ == 0 && (is_binary || schema_.labels.size() == 2)) {}

  void name_columns(const PredictionSink& sink) const {
    for (Index index = 0; index < width_; ++index) sink.cell(column(index));
  }

  void read(std::span<float> outputs, const PredictionSink& sink) const {
    scaling_.undo(outputs);
    for (Index index = 0; index < width_; ++index) {
      if (classes_ > 0) {
        const std::span scores = scores_at(outputs, index);
        sink.cell(label(std::ranges::max_element(scores) - scores.begin()));
      } else {
        sink.cell(is_binary_ ? label(outputs[index] > 0 ? 1 : 0) : Prediction(outputs[index]));
      }
    }
  }

  void name_probabilities(const PredictionSink& sink) const {
    const auto& labels = schema_.labels;
    if (width_ > 1) {
      for (Index index = 0; index < width_; ++index) sink.cell("probability_" + column(index));
      return;
    }
    for (Index index = 0; index < (classes_ > 0 ? known_classes() : 2); ++index)
      sink.cell("probability_" +
                (index < std::ssize(labels) ? labels[index] : std::to_string(index)));
  }

  void read_probabilities(std::span<float> outputs, const PredictionSink& sink) const {
    if (classes_ == 0) {
      if (width_ == 1) sink.cell(1 / (1 + std::exp(outputs[0])));
      for (const float logit : outputs) sink.cell(1 / (1 + std::exp(-logit)));
      return;
    }
    const std::span scores = scores_at(outputs, 0);
    const float most = std::ranges::max(scores);
    double total = 0;
    for (const float score : scores) total += std::exp(score - most);
    for (const float score : scores) sink.cell(static_cast<float>(std::exp(score - most) / total));
  }

 private:
  std::string column(Index index) const {
    if (std::ssize(schema_.targets) == width_) return schema_.targets[index];
    const std::string name = classes_ > 0 || is_binary_ ? "class" : "output";
    return width_ == 1 ? name : std::format("{}_{}", name, index);
  }

  Prediction label(Index index) const {
    return schema_.labels.empty() ? Prediction(index) : Prediction(schema_.labels[index]);
  }

  /// A model may have more outputs than its table had labels.
  Index known_classes() const {
    return schema_.labels.empty() ? classes_ : std::ssize(schema_.labels);
  }

  std::span<float> scores_at(std::span<float> outputs, Index index) const {
    return outputs.subspan(index * classes_, known_classes());
  }

  Index classes_;
  Index width_;
  data::TableSchema schema_;
  data::Scaling scaling_;
  bool is_binary_;
};

}  // namespace

void predict_run(const config::Run& run, const PredictOptions& options, const PredictionSink& sink,
                 const Listener& listener) {
  const auto& [inputs, weights, probabilities] = options;
  if (probabilities && (run.loss == config::Loss::Mse ||
                        !std::holds_alternative<config::Sequential>(run.model.family)))
    throw InputError("--probabilities is for a sequential model that learned classes");
  if (run.loss == config::Loss::BceWithLogits)
    require_logits(run.loss, final_activation(run.model));
  std::optional<data::Array> array = data::open_array(inputs);
  const Shape shape = input_shape(run, inputs, array);
  const std::optional<Path> file =
      weights ? weights
              : unmerged_if_quantized(run, latest_weights(run, listener.notice), listener.notice);
  Ranks alone;
  TrainerCore trainer(run, alone, {Task::Predict, shape, file, Contents::Weights, listener.notice});
  Provenance provenance = trainer.starting_weights().take_provenance();
  require_as_trained(run, file, provenance);
  const bool is_binary = run.loss == config::Loss::BceWithLogits && provenance.lineage &&
                         provenance.lineage->has_binary_targets;
  const Program& program = trainer.program(Task::Predict);
  Sources sources(run, listener.notice);
  sources.follow(std::move(provenance));
  const data::DatasetPtr dataset = sources.inputs(inputs, std::move(array), program.format);
  const Reading reading(program.format.target, sources.preparation().value_or(data::Preparation{}),
                        is_binary);
  trainer.samples = dataset->size();
  trainer.plan();
  trainer.start();
  // A bad row is found before anything is written.
  for (Index row = 0; row < dataset->size(); ++row)
    dataset->read(row, trainer.executor().view(program.inputs[0]).row(0), {});

  reading.name_columns(sink);
  if (probabilities) reading.name_probabilities(sink);
  sink.end_row();
  const auto fill = [&](const Program&, const Executor& executor, const StepContext& part) {
    for (Index row = 0; row < part.samples; ++row)
      dataset->read(part.first_sample + row,
                    executor.view(program.inputs[0], part.samples).row(row), {});
  };
  const auto take = [&](Index row, const TensorView& outputs) {
    if (!all_finite(outputs))
      throw Error(std::format("the outputs for row {} (from 0) are not finite", row));
    const std::span values(outputs.floats(), outputs.elements());
    reading.read(values, sink);
    if (probabilities) reading.read_probabilities(values, sink);
    sink.end_row();
  };
  trainer.engine(Task::Predict).predict({fill}, {.samples = dataset->size()}, take);
}

}  // namespace snug
