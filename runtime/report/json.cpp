module;
#include <array>
#include <boost/json.hpp>
#include <cmath>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

module snug.report;

namespace snug {
namespace {

namespace json = boost::json;

json::value number(std::optional<double> value) {
  return value && std::isfinite(*value) ? json::value(*value) : json::value();
}

json::object peak_by_kind(const PlanReport& plan) {
  json::object bytes{{"fragmentation", plan.fragmentation()},
                     {"packed_weights", plan.packed_weights},
                     {"prefetch", plan.prefetch},
                     {"runtime", plan.runtime()}};
  for (std::size_t kind = 0; kind < tensor_kind_count; ++kind)
    bytes[kind_keys[kind]] = plan.statistics.at_peak[kind];
  return bytes;
}

void add(json::object& object, const Counters& counters) {
  object["checkpoints"] = counters.checkpoints;
  object["recomputed_ops"] = counters.recomputations;
  object["cache_hits"] = counters.cache_hits;
}

void add(json::object& object, const Evaluation& evaluation, const std::string& prefix) {
  object[prefix + "loss"] = number(evaluation.loss);
  if (evaluation.accuracy) object[prefix + "accuracy"] = number(evaluation.accuracy);
  if (evaluation.perplexity) object[prefix + "perplexity"] = number(evaluation.perplexity);
  if (evaluation.rmse) object[prefix + "rmse"] = number(evaluation.rmse);
  if (evaluation.r2) object[prefix + "r2"] = number(evaluation.r2);
}

void add(json::object& object, const Positions& positions, const std::string& prefix) {
  if (positions.computed == 0) return;
  object[prefix + "computed_positions"] = positions.computed;
  object[prefix + "padded_positions"] = positions.padded;
}

json::object object_of(const PlanReport& plan) {
  const Statistics& statistics = plan.statistics;
  json::object object{{"budget_bytes", plan.budget},
                      {"predicted_peak_bytes", plan.predicted_peak},
                      {"activation_peak_bytes", statistics.activation_peak},
                      {"arena_bytes", plan.arena},
                      {"plain_peak_bytes", plan.plain_peak},
                      {"peak_bytes_by_kind", peak_by_kind(plan)},
                      {"strategy", plan.strategy},
                      {"batch", plan.batch},
                      {"micro_batch", plan.micro_batch},
                      {"threads", plan.threads},
                      {"precision", is_bf16(plan.arithmetic) ? "bf16" : "float32"},
                      {"arithmetic", precision_text(plan.arithmetic)},
                      {"ranks", plan.ranks},
                      {"sharded", plan.sharded},
                      {"sent_bytes_per_update", plan.sent_per_update},
                      {"predicted_step_seconds", plan.step_seconds},
                      {"estimated_step_seconds", plan.estimated_seconds},
                      {"extra_compute", plan.extra_compute},
                      {"offload_bytes", plan.disk.bytes},
                      {"model_file_bytes", plan.disk.source_bytes},
                      {"layer_major", plan.disk.segments > 1},
                      {"tiled_ops", plan.disk.tiled_ops},
                      {"read_bytes_per_update", plan.disk.read_per_update},
                      {"written_bytes_per_update", plan.disk.written_per_update},
                      {"written_bytes_over_run", plan.disk.written_in_all()}};
  add(object, statistics.counters);
  json::object smaller;
  for (const auto& [setting, minimum] : plan.smaller_runs) smaller[setting] = minimum;
  if (!smaller.empty()) object["minimum_budget_bytes_with"] = smaller;
  return object;
}

}  // namespace

std::string to_json(const PlanReport& plan) {
  json::object object = object_of(plan);
  object["tensors"] = {{"count", plan.statistics.tensors},
                       {"total_bytes", plan.statistics.total},
                       {"average_bytes", plan.average_tensor()},
                       {"largest_bytes", plan.largest_bytes},
                       {"largest", plan.largest_name}};
  json::object& savings = object["saved_bytes"].emplace_object();
  for (const PlanReport::Saving& saving : plan.savings) savings[saving.name] = saving.bytes;
  object["advice"] = advice(plan);
  json::array& layers = object["layers"].emplace_array();
  for (const PlanReport::Layer& layer : plan.layers)
    layers.push_back({{"name", layer.name},
                      {"type", layer.type},
                      {"flops", layer.flops},
                      {"parameter_bytes", layer.parameter_bytes},
                      {"activation_bytes", layer.activation_bytes},
                      {"recomputed_ops", layer.recomputed_ops}});
  return json::serialize(object);
}

std::string to_json(const UpdateReport& update) {
  json::object object{{"step", update.step},         {"epoch", update.epoch},
                      {"loss", number(update.loss)}, {"samples", update.samples},
                      {"lr", update.learning_rate},  {"seconds", update.seconds}};
  if (update.gradient_norm) object["gradient_norm"] = number(update.gradient_norm);
  if (update.validation) add(object, *update.validation, "validation_");
  return json::serialize(object);
}

std::string to_json(const TrainReport& run) {
  json::object object = object_of(run.plan);
  object["measured_peak_bytes"] = run.measured_peak;
  object["rank_peak_bytes"] = json::array(run.rank_peaks.begin(), run.rank_peaks.end());
  object["steps"] = run.steps;
  object["median_step_seconds"] = run.median_step_seconds;
  object["first_loss"] = number(run.first_loss);
  object["loss"] = number(run.last_loss);
  if (run.validation) {
    add(object, *run.validation, "validation_");
    add(object, run.validation->positions, "validation_");
    object["validation_step"] = run.validation_step;
  }
  add(object, run.positions, "");
  if (run.starting_validation_loss)
    object["validation_loss_before"] = number(run.starting_validation_loss);
  if (run.best_step) object["best_step"] = *run.best_step;
  object["ended_early"] = run.ended_early;
  object["truncated_rows"] = run.truncated_rows;
  object["left_out_rows"] = run.left_out_rows;
  add(object["executed"].emplace_object(), run.counters);
  return json::serialize(object);
}

std::string to_json(const EvalReport& evaluation) {
  json::object object;
  add(object, evaluation.result, "");
  add(object, evaluation.result.positions, "");
  object["samples"] = evaluation.result.samples;
  object["step"] = json::value_from(evaluation.step);
  object["budget_bytes"] = evaluation.budget;
  object["measured_peak_bytes"] = evaluation.measured_peak;
  return json::serialize(object);
}

std::string to_json(const GenerationReport& generation) {
  return json::serialize(json::object{{"text", generation.text},
                                      {"prompt_ids", json::value_from(generation.prompt_ids)},
                                      {"token_ids", json::value_from(generation.token_ids)},
                                      {"ended", generation.ended},
                                      {"seconds", generation.seconds},
                                      {"budget_bytes", generation.budget},
                                      {"measured_peak_bytes", generation.measured_peak}});
}

std::string to_json(const BudgetError& refusal) {
  json::object object = object_of(refusal.smallest);
  object["minimum_budget_bytes"] = refusal.minimum;
  object["error"] = refusal.what();
  return json::serialize(object);
}

}  // namespace snug
