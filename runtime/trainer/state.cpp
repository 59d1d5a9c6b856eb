// Loading and saving what a trainer has learned.
module;
#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>

module snug.trainer;

import snug.distributed;

namespace snug {

StartingWeights TrainerCore::open(const std::filesystem::path& file, Contents contents) const {
  StartingWeights weights(program(setup_.task), run_, file, contents);
  weights.check(graph());
  require_same_adapters(run_.model, weights.provenance());
  return weights;
}

std::optional<PlanChange> TrainerCore::change_to_hold(const StartingWeights& weights) const {
  PlanChange change{.widens = !std::ranges::includes(weights.frozen_bf16(), model_.narrow)};
  const auto arrays = weights.frozen_arrays(program(setup_.task));
  for (const TensorId id : graph().persistent_tensors())
    if (const Graph::Tensor& tensor = graph().tensors()[id];
        tensor.source && !arrays.contains(tensor.name))
      change.detaches = true;
  return change.widens || change.detaches ? std::optional(change) : std::nullopt;
}

void TrainerCore::load(StartingWeights weights, const Progress& progress, BatchSchedule schedule) {
  ranks_.gather();  // a file that is bad on another rank changes nothing here
  for (const auto& [name, array] : weights.frozen_arrays(program(setup_.task)))
    if (model_.files.contains(name)) model_.files.set(name, array);
  for (const auto& [name, array] : weights.quantized_arrays(program(setup_.task)))
    model_.originals.set(name, array);
  model_.originals.attach_originals_to(model_.programs[index(setup_.task)]->graph, run_.seed);
  if (auto base = weights.load(graph(), executor())) base_ = std::move(base);
  resume(progress, std::move(schedule));
  require_same_start();
}

void TrainerCore::require_same_start() {
  if (ranks_.alone()) return;
  ranks_differ_ = true;
  require_alike(ranks_, {{"the starting weights' checksum", checksum_of(graph(), executor())},
                         {"the bytes of gradients", std::to_string(report().sent_per_update)},
                         {"the number of updates", std::to_string(progress_.step)}});
  ranks_differ_ = false;
}

void TrainerCore::resume(const Progress& progress, BatchSchedule schedule) {
  progress_ = progress;
  if (samples)
    progress_.position = data::Position::of(progress.position.number(*samples), *samples);
  batches_ = std::move(schedule);
  schedule_state_ = batches_->save();
  scheduled_.reset();
}

void TrainerCore::set_origin(const Provenance& origin, bool restores_units) {
  origin_ = metadata_for({.preparation = origin.preparation, .lineage = origin.lineage});
  record_encoding(origin_, run_);
  target_factors_.clear();
  if (origin.preparation && restores_units)
    target_factors_ = origin.preparation->target_scaling.factor;
  apply_target_factors();
}

void TrainerCore::on_first_rank(const std::function<void()>& save) const {
  save_on_first_rank(ranks_, graph(), executor(), save);
}

void TrainerCore::write_snapshot(const std::filesystem::path& file,
                                 const config::Settings& settings, const FrozenBase* base,
                                 const Validations& validations) const {
  snug::write_snapshot({file, progress_, report().micro_batch, schedule_state_, validations},
                       with_settings(origin_, settings), graph(), executor(), base, &ranks_);
}

void TrainerCore::revert_to(const std::filesystem::path& snapshot) {
  StartingWeights weights(program(setup_.task), run_, snapshot, Contents::Weights,
                          /*holds_base=*/true);
  weights.load(graph(), executor());
  progress_.step = weights.provenance().step.value_or(0);
}

void TrainerCore::save_model(const std::filesystem::path& folder, const BaseFiles& base) const {
  data::Metadata metadata = with_settings(origin_, inference_settings(run_));
  metadata.merge(metadata_for({.step = progress_.step}));
  File::create_folder(folder);
  data::write_safetensors(weights_in(folder),
                          run_.model.transformer()
                              ? complete_model_folder(folder, run_.model, base, graph(), executor())
                              : tensors_to_save(graph(), executor(), Contents::Weights),
                          metadata);
}

}  // namespace snug
