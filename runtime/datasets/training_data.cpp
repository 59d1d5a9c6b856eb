module;
#include <cstddef>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.datasets;

import snug.distributed;
import snug.executor;
import snug.ranks;

namespace snug {
namespace {

/// The mean over the columns, in the units of a squared error's score.
double variance_of_targets(TrainerCore& trainer, const data::Dataset& dataset) {
  const Program& program = trainer.program(Task::Evaluate);
  const Executor& executor = trainer.engine(Task::Evaluate).executor();
  const TensorView target = executor.view(*program.target).row(0);
  const std::vector<float>& factors = *program.target_factors;
  std::vector<double> means(target.elements());
  double squares = 0;
  for (Index row = 0; row < dataset.size(); ++row) {
    dataset.read(row, executor.view(program.inputs[0]).row(0), target);
    for (std::size_t i = 0; i < means.size(); ++i) {  // Welford's update
      const double value = target.floats()[i] / (factors.empty() ? 1 : factors[i]);
      const double step = value - means[i];
      means[i] += step / static_cast<double>(row + 1);
      squares += step * (value - means[i]);
    }
  }
  return squares / static_cast<double>(dataset.size() * target.elements());
}

}  // namespace

TrainingData::TrainingData(TrainerCore& trainer, Sources sources, Provenance weights,
                           Scrutiny scrutiny)
    : trainer_(trainer), notice_(sources.notice()) {
  const config::Run& run = trainer.run();
  sources.follow(std::move(weights));
  Datasets datasets = sources.training(trainer.program(Task::Train).format, scrutiny);
  training_ = datasets.training;
  validation_ = datasets.held_out;
  holdout_ = std::move(datasets.holdout);
  rows_ = sources.training_rows();
  if ((validation_ || run.data.validation) && !trainer.has(Task::Evaluate))
    trainer.add(Task::Evaluate, sources.validation_shape());
  if (run.data.validation)
    validation_ = sources.validation(trainer.program(Task::Evaluate).format, scrutiny);
  origin_ = {.preparation = sources.preparation(), .lineage = holdout_.lineage};
  is_standardized_ = origin_.preparation && !origin_.preparation->scaling.empty();
  if (run.data.validates() && !validation_)
    notice_("going on without validation: " + why_none_is_unseen(holdout_));
  if (scrutiny == Scrutiny::None) return;

  config::Settings facts{
      {"the number of samples", std::to_string(size())},
      {"the training data's checksum", std::to_string(holdout_.lineage.data.checksum)}};
  // Even alone, so that a bad sample is found now and not after the training.
  auto checksum = holdout_.lineage.data.checksum;
  if (run.data.validation) {
    checksum = data::scan(*validation_, trainer.program(Task::Evaluate).format,
                          content_of(*run.data.validation))
                   .fingerprint.checksum;
    facts["the validation data's checksum"] = std::to_string(checksum);
  }
  if (validation_) validation_identity_ = std::format("{} of {}", validation_size(), checksum);
  if (!trainer.ranks().alone()) require_alike(trainer.ranks(), facts);
}

Provenance TrainingData::attach() {
  trainer_.samples = size();
  trainer_.mixes_lengths = data::are_mixed(rows_.shortest, rows_.longest);
  trainer_.terms.prefetch = trainer_.run().data.prefetch;
  trainer_.set_origin(origin_);
  return std::exchange(origin_, {});
}

data::Loader::Options TrainingData::loader_options(data::Position start, Index ahead) const {
  const config::Run& run = trainer_.run();
  data::Loader::Options options{
      .start = start, .ahead = ahead, .rank_info = trainer_.ranks().rank_info()};
  if (run.data.shuffle) options.shuffle = RandomKey(run.seed).fork("shuffle");
  if (run.data.source.flips || run.data.source.crops)
    options.augmentation = RandomKey(run.seed).fork("augmentation");
  return options;
}

void TrainingData::start_reading() {
  const config::Data& keys = trainer_.run().data;
  const Index ahead = keys.prefetch * trainer_.report().micro_batch;
  if (loader_ && ahead == read_ahead_) return;
  read_ahead_ = ahead;
  loader_.reset();
  loader_ = std::make_unique<data::Loader>(*training_, trainer_.program(Task::Train).format,
                                           loader_options(trainer_.progress().position, ahead));
  try {
    if (keys.pin_memory) loader_->pin();
  } catch (const Error& refusal) {
    notice_(std::string("warning: going on without data.pin_memory: ") + refusal.what());
  }
}

UpdateReport TrainingData::step(const Tick& tick) try {
  start_reading();
  return trainer_.step(feed_from(*loader_, tick));
} catch (...) {
  loader_.reset();  // it has gone past the start of the batch
  throw;
}

std::optional<Evaluation> TrainingData::validate(const Tick& tick) const {
  if (!trainer_.ranks().alone())
    share_statistics(trainer_.ranks(), trainer_.graph(), trainer_.executor());
  return evaluate(trainer_, *validation_, tick);
}

void TrainingData::repeat(data::Position position, Index samples) const {
  data::Loader loader(*training_, trainer_.program(Task::Train).format,
                      loader_options(position, 0));
  trainer_.train(feed_from(loader), trainer_.batch_at(position, samples),
                 {.update = trainer_.progress().applied + 1});
}

std::optional<Evaluation> evaluate(TrainerCore& trainer, const data::Dataset& dataset,
                                   const Tick& tick) {
  Ranks& ranks = trainer.ranks();
  data::Loader loader(dataset, {}, {.rank_info = ranks.rank_info()});
  std::optional<Totals> totals;
  try {
    totals = trainer.evaluate(feed_from(loader, tick), ranks.rank_info().dealt(0, dataset.size()));
  } catch (const Cancelled&) {
    totals.reset();
  }
  if (ranks.any(!totals)) return std::nullopt;
  totals->add_up(ranks);
  Evaluation result = evaluation_of(trainer.run(), *totals, dataset.size());
  if (result.rmse)
    if (const double variance = variance_of_targets(trainer, dataset); variance > 0)
      result.r2 = 1 - result.loss / variance;
  return result;
}

}  // namespace snug
