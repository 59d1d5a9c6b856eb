module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.report;

namespace snug {
namespace {

// In the order of TensorKind.
constexpr std::array<std::string_view, tensor_kind_count> kind_labels{
    "weights", "optimizer state", "gradients", "activations", "inputs", "scratch"};

std::string row(std::string_view label, Bytes bytes, std::string_view note = {}) {
  return std::format("  {:<17}{:>11}{}{}\n", label, format_bytes(bytes), note.empty() ? "" : "  ",
                     note);
}

std::string bar(Bytes part, Bytes whole) {
  constexpr double width = 30;
  return std::string(
      static_cast<std::size_t>(width * static_cast<double>(part) / static_cast<double>(whole)),
      '#');
}

std::string byte_table(const PlanReport& plan) {
  std::string table;
  const auto add = [&](std::string_view label, Bytes bytes) {
    if (bytes > 0) table += row(label, bytes, bar(bytes, plan.predicted_peak));
  };
  auto labels = kind_labels;
  if (!plan.trains) labels[static_cast<std::size_t>(TensorKind::State)] = "cached state";
  for (std::size_t kind = 0; kind < tensor_kind_count; ++kind)
    add(labels[kind], plan.statistics.at_peak[kind]);
  add("fragmentation", plan.fragmentation());
  add("packed weights", plan.packed_weights);
  add("prefetched data", plan.prefetch);
  add("runtime", plan.runtime());
  return table;
}

std::string disk_table(const PlanReport& plan) {
  const PlanReport::Disk& disk = plan.disk;
  if (!disk.is_used()) return "";
  std::string table = row("offloaded", disk.bytes, "on disk");
  if (disk.source_bytes > 0)
    table += row("frozen weights", disk.source_bytes, "stay in the model's files");
  table += row("read", disk.read_per_update,
               disk.segments > 1 ? "per update, in layer-major order" : "per update");
  if (disk.written_per_update > 0)
    table += row("written", disk.written_per_update,
                 std::format("per update; {} over the run's {}, which wears an SSD",
                             format_bytes(disk.written_in_all()), disk.updates));
  if (disk.bytes_per_second == 0) return table;
  return table + std::format("  {:<17}{:>9.2f} s  per update, with the disk {} at {:.2f} GB/s\n",
                             "estimated time", plan.estimated_seconds,
                             disk.is_measured ? "measured" : "taken", disk.bytes_per_second / 1e9);
}

std::string ranks_row(const PlanReport& plan) {
  if (plan.ranks == 1) return "";
  return row("sent", plan.sent_per_update,
             std::format("per update; this plan is for one of {} ranks{}", plan.ranks,
                         plan.sharded ? ", which shard the optimizer's state" : ""));
}

std::string refusal(const PlanReport& plan, Bytes minimum) {
  std::string table = byte_table(plan);
  table.pop_back();
  if (plan.disk.advisable) table += '\n' + std::string(try_offload);
  table += list_smaller_runs(plan);
  if (plan.address_space && minimum > *plan.address_space)
    table += std::format("\nThe limit on address space (ulimit -v or -d) must also rise by {}MiB.",
                         divide_up(minimum - *plan.address_space, mib));
  return std::format(
      "this run does not fit in {}; the smallest budget that works is {}MiB\n"
      "The smallest plan (strategy {}, micro-batch {}) holds, at its peak:\n{}",
      format_bytes(plan.budget), divide_up(minimum, mib), plan.strategy, plan.micro_batch, table);
}

std::string layer_table(std::vector<PlanReport::Layer> layers) {
  constexpr std::size_t most_rows = 12;
  const std::size_t count = layers.size();
  if (count > most_rows) {
    std::ranges::stable_sort(layers, std::greater{}, [](const PlanReport::Layer& layer) {
      return layer.parameter_bytes + layer.activation_bytes;
    });
    layers.resize(most_rows);
  }
  std::string table =
      count > most_rows ? std::format("The {} largest of {} layers", most_rows, count) : "Layers";
  table += std::format(", for one micro-batch\n  {:<10} {:<16}{:>9}{:>12}{:>13}{:>12}\n", "name",
                       "type", "GFLOP", "weights", "activations", "recomputed");
  for (const PlanReport::Layer& layer : layers)
    table += std::format("  {:<10} {:<16}{:>9.3f}{:>12}{:>13}{:>8} ops\n", layer.name, layer.type,
                         layer.flops / 1e9, format_bytes(layer.parameter_bytes),
                         format_bytes(layer.activation_bytes), layer.recomputed_ops);
  return table;
}

}  // namespace

BudgetError::BudgetError(PlanReport plan, Bytes least)
    : Error(refusal(plan, least)), smallest(std::move(plan)), minimum(align_up(least, mib)) {}

const char* precision_text(Arithmetic arithmetic) {
  constexpr std::array texts{
      "float32",    "float32", "bf16 widened to float32", "bf16, emulated", "bf16 on AVX-512 BF16",
      "bf16 on AMX"};
  return texts.at(static_cast<std::size_t>(arithmetic));
}

std::string summary(const PlanReport& plan) {
  const Index recomputed = plan.statistics.counters.recomputations;
  const std::string precision =
      is_bf16(plan.arithmetic) ? std::string(", ") + precision_text(plan.arithmetic) : "";
  return std::format("Plan: strategy {}, batch {} in micro-batches of {}, threads {}{}\n",
                     plan.strategy, plan.batch, plan.micro_batch, plan.threads, precision) +
         byte_table(plan) +
         row("predicted peak", plan.predicted_peak, "of a budget of " + format_bytes(plan.budget)) +
         std::format("  {:<17}{:>9.1f} %  {} ops recomputed per micro-batch\n", "extra compute",
                     100 * plan.extra_compute, recomputed) +
         disk_table(plan) + ranks_row(plan);
}

std::string details(const PlanReport& plan) {
  const Statistics& statistics = plan.statistics;
  std::string text = "Saved at the peak by\n";
  for (const PlanReport::Saving& saving : plan.savings) text += row(saving.name, saving.bytes);
  text += std::format(
      "Tensors: {} of {} in all, {} on average; the largest tensor or tile is {} ({})\n",
      statistics.tensors, format_bytes(statistics.total), format_bytes(plan.average_tensor()),
      plan.largest_name, format_bytes(plan.largest_bytes));
  text += std::format("Activations: at most {}; {} checkpoints kept, {} cache hits\n",
                      format_bytes(statistics.activation_peak), statistics.counters.checkpoints,
                      statistics.counters.cache_hits);
  return text + layer_table(plan.layers) + advice(plan) + "\n";
}

std::string format_seconds(double seconds) {
  if (seconds < 1e-3) return std::format("{:.0f} us", seconds * 1e6);
  return seconds < 1 ? std::format("{:.1f} ms", seconds * 1e3) : std::format("{:.2f} s", seconds);
}

std::string to_text(const Evaluation& evaluation) {
  std::string text = std::format("loss {:.4f}", evaluation.loss);
  if (evaluation.accuracy) text += std::format(", accuracy {:.2f}%", 100 * *evaluation.accuracy);
  if (evaluation.perplexity) text += std::format(", perplexity {:.2f}", *evaluation.perplexity);
  if (evaluation.rmse) text += std::format(", RMSE {:.4g}", *evaluation.rmse);
  if (evaluation.r2) text += std::format(", R² {:.3f}", *evaluation.r2);
  return text + std::format(" on {} samples", evaluation.samples);
}

std::string to_text(const EvalReport& evaluation) {
  std::string text = to_text(evaluation.result);
  if (!evaluation.step) return text;
  return text + (*evaluation.step > 0 ? std::format(", after update {}", *evaluation.step)
                                      : ", before training");
}

std::string to_text(const TrainReport& run) {
  std::string text =
      std::format("{} {} updates", run.stopped ? "Stopped after" : "Trained for", run.steps);
  if (run.median_step_seconds > 0) text += ", " + format_seconds(run.median_step_seconds) + " each";
  if (run.first_loss)
    text += std::format("; loss {:.4f} to {:.4f}", *run.first_loss, *run.last_loss);
  if (run.ended_early) text += "\nEnded early, since the validation loss no longer fell";
  if (run.starting_validation_loss)
    text += std::format("\nValidation before training: loss {:.4f}", *run.starting_validation_loss);
  if (run.validation)
    text +=
        std::format("\nValidation after update {}{}: {}", run.validation_step,
                    run.keeps_best ? ", the best, which is kept" : "", to_text(*run.validation));
  return text + std::format("\nMeasured peak {} of a budget of {}", format_bytes(run.measured_peak),
                            format_bytes(run.plan.budget));
}

}  // namespace snug
