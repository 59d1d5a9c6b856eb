module;
#include <algorithm>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.jobs;

import snug.arrays;
import snug.datasets;
import snug.images;
import snug.loader;
import snug.programs;
import snug.snapshots;
import snug.tables;
import snug.text;
import snug.trainer;
import :reading;

namespace snug {
namespace {

using Path = std::filesystem::path;
using config::ModelTask;

/// So many texts are sorted by length at a time, and their outputs wait to be put back in order.
constexpr Index most_sorted = 256;

struct Inputs {
  Shape shape;
  data::DatasetPtr dataset;  ///< null for a table or an array, which the weights say how to prepare
  std::optional<data::Array> array;
  std::vector<std::string> files;  ///< of pictures
  bool mixes_lengths = false;
};

Inputs open_inputs(const config::Run& run, const Path& path, const Notice& notice) {
  const config::Transformer* model = run.model.transformer();
  const bool takes_pictures =
      model ? model->image.has_value() : run.data.source.format == config::Source::Format::Images;
  std::optional<data::Array> array;
  if (!std::filesystem::is_directory(path)) array = data::open_array(path);
  if (takes_pictures && !array) {
    auto [dataset, labels, files] = pictures_to_predict(run, path, notice);
    return {image_transform_of(run.model).shape(), dataset, {}, std::move(files)};
  }
  if (!model) return {std::get<config::Sequential>(run.model.family).input, {}, std::move(array)};
  if (array) {
    const Shape shape = model->image ? array->shape().without_front() : token_shape(*array);
    return {shape, {}, std::move(array)};
  }
  if (model->task == ModelTask::Language)
    throw InputError(path.string() + " is no NPY or IDX file of token ids");
  const data::Texts texts = texts_to_predict(run, path, tokenizer_of(*model), notice);
  return {.shape = {texts.longest},
          .dataset = texts.dataset,
          .mixes_lengths = data::are_mixed(texts.shortest, texts.longest)};
}

Reading reading_for(const config::Run& run, const Program& program, const Provenance& weights,
                    data::Preparation preparation) {
  if (const config::Schema& schema = run.model.schema; !schema.labels.empty()) {
    preparation.schema.labels = schema.labels;
    if (!schema.target.empty()) preparation.schema.targets = {schema.target};
  }
  if (run.model.has_task(ModelTask::Embed))
    return {{program.graph.type(program.scores).shape}, {}, false, "embedding"};
  const bool is_binary = run.loss == config::Loss::BceWithLogits && weights.lineage &&
                         weights.lineage->has_binary_targets;
  return {program.format.target, std::move(preparation), is_binary, "output"};
}

/// Calls `take` with each sample's outputs, in their order.
void predict_in_order(Engine& engine, const data::Dataset& dataset, Index waiting_floats,
                      const std::function<void(Index, std::span<float>)>& take) {
  data::Loader loader(dataset, {}, {});
  if (waiting_floats == 0) {
    engine.predict(
        feed_from(loader), {.samples = dataset.size()},
        [&](Index row, const TensorView& y) { take(row, std::span(y.floats(), y.elements())); });
    return;
  }
  const Index width = waiting_floats / most_sorted;
  std::vector<float> waiting(waiting_floats);
  for (Index first = 0; first < dataset.size(); first += most_sorted) {
    const Index count = std::min(most_sorted, dataset.size() - first);
    engine.predict(feed_from(loader), {.samples = count}, [&](Index row, const TensorView& y) {
      std::copy_n(y.floats(), width, &waiting[row * width]);
    });
    for (Index row = 0; row < count; ++row)
      take(first + row, std::span(waiting).subspan(row * width, width));
  }
}

}  // namespace

void predict_run(config::Run run, const PredictOptions& options, const PredictionSink& sink,
                 const Listener& listener) {
  const auto& [path, weights, probabilities] = options;
  if (probabilities && (run.loss == config::Loss::Mse ||
                        (run.model.transformer() && !run.model.has_task(ModelTask::Classify))))
    throw InputError("--probabilities is for a model that learned classes");
  if (run.loss == config::Loss::BceWithLogits)
    require_logits(run.loss, final_activation(run.model));
  const std::optional<Path> file =
      weights ? weights
              : unmerged_if_quantized(run, latest_weights(run, listener.notice), listener.notice);
  settle_schema(run, file, listener.notice);
  if (file == run.model.weights) require_head(run.model);
  Inputs inputs = open_inputs(run, path, listener.notice);
  Ranks alone;
  TrainerCore trainer(run, alone,
                      {Task::Predict, inputs.shape, file, Contents::Weights, listener.notice});
  const Provenance provenance = trainer.starting_weights().take_provenance();
  require_as_trained(run, file, provenance);
  const Program& program = trainer.program(Task::Predict);
  Sources sources(run, listener.notice);
  sources.follow(provenance);
  const data::DatasetPtr dataset =
      inputs.dataset ? inputs.dataset
                     : sources.inputs(path, std::move(inputs.array), program.format);
  const Reading reading =
      reading_for(run, program, provenance, sources.preparation().value_or(data::Preparation{}));
  const Index waiting_floats =
      dataset->length(0) ? most_sorted * program.graph.type(program.scores).shape.elements() : 0;
  trainer.samples = dataset->size();
  trainer.mixes_lengths = inputs.mixes_lengths;
  trainer.terms.other_bytes = bytes_of(DType::F32, waiting_floats);
  trainer.plan();
  trainer.start();
  // A bad row is found before anything is written.
  for (Index row = 0; !inputs.dataset && row < dataset->size(); ++row)
    dataset->read(row, trainer.executor().view(program.inputs[0]).row(0), {});

  if (!inputs.files.empty()) sink.cell(std::string("file"));
  reading.name_columns(sink);
  if (probabilities) reading.name_probabilities(sink);
  sink.end_row();
  const auto write = [&](Index row, std::span<float> outputs) {
    if (!all_finite({std::as_writable_bytes(outputs).data(), {std::ssize(outputs)}}))
      throw Error(std::format("the outputs for row {} (from 0) are not finite", row));
    if (!inputs.files.empty()) sink.cell(inputs.files[row]);
    reading.read(outputs, sink);
    if (probabilities) reading.read_probabilities(outputs, sink);
    sink.end_row();
  };
  predict_in_order(trainer.engine(Task::Predict), *dataset, waiting_floats, write);
}

}  // namespace snug
