module;
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.options;

namespace snug::config {
namespace {

using json::Field;

Train read_train(const Field& field) {
  field.allow({"steps", "epochs", "batch", "validate_every", "keep", "patience"});
  Train train;
  field["steps"].read(train.steps, 1);
  field["epochs"].read(train.epochs, 1);
  if (train.steps && train.epochs) field.reject("takes steps or epochs, not both");
  field["batch"].read(train.batch, 1);
  field["validate_every"].read(train.validate_every, 1);
  field["keep"].choose(train.keeps_best, {"last", "best"});
  field["patience"].read(train.patience, 1);
  return train;
}

Bytes read_size(const Field& field) {
  if (!field.is(json::Kind::String)) return field.integer(0, Index{1} << 62);
  return in_context(field.where(), [&] { return parse_bytes(field.string()); });
}

Memory read_memory(const Field& field) {
  field.allow(
      {"budget", "reuse", "early_release", "late_allocation", "reorder", "shard", "offload"});
  Memory memory;
  if (field["budget"] && !field["budget"].is("auto")) memory.budget = read_size(field["budget"]);
  if (field["reuse"]) {
    const auto level = field["reuse"].choice({"none", "conservative", "aggressive"});
    memory.reuse = level >= 1;
    memory.in_place = level >= 2;
  }
  field["early_release"].read(memory.early_release);
  field["late_allocation"].read(memory.late_allocation);
  field["reorder"].read(memory.reorder);
  if (field["shard"] && !field["shard"].is("auto")) field["shard"].read(memory.shard.emplace());
  const Field offload = field["offload"];
  offload.allow({"dir", "speed"});
  if (offload["dir"]) memory.offload_dir = offload["dir"].path();
  if (offload["speed"]) memory.offload_speed = read_size(offload["speed"]);
  if (memory.offload_speed == 0) offload["speed"].reject("must be above 0");
  if (memory.offload_speed && !memory.offload_dir)
    offload["speed"].reject("needs memory.offload.dir");
  return memory;
}

Checkpointing read_checkpointing(const Field& field) {
  field.allow({"strategy", "options", "costs"});
  Checkpointing checkpointing{.options = field["options"].object_text()};
  if (field["strategy"] && !field["strategy"].is("auto"))
    checkpointing.strategy = field["strategy"].string();
  else if (checkpointing.options != "{}")
    field["options"].reject("belong to one strategy, so name it in checkpointing.strategy");
  field["costs"].choose(checkpointing.measure_costs, {"shapes", "measured"});
  return checkpointing;
}

/// Any two of the batch, the micro-batch and the number of micro-batches give the third.
void read_accumulation(const Field& field, const Field& batch_field, PlanOptions& options) {
  field.allow({"schedule", "options", "micro_batch", "steps", "mode", "scale_lr"});
  Accumulation& accumulation = options.accumulation;
  if (field["schedule"]) accumulation.schedule = field["schedule"].string();
  accumulation.options = field["options"].object_text();
  field["mode"].choose(accumulation.mean, {"sum", "mean"});
  field["scale_lr"].choose(accumulation.scale_lr, {"none", "linear", "sqrt"});

  std::optional<Index>& micro_batch = accumulation.micro_batch;
  Index& batch = options.train.batch;
  std::optional<Index> steps;
  if (!field["micro_batch"].is("auto")) field["micro_batch"].read(micro_batch, 1);
  field["steps"].read(steps, 1);
  if (!batch_field && micro_batch) batch = *micro_batch * steps.value_or(1);
  if (steps && !micro_batch) {
    if (!batch_field) field["steps"].reject("needs train.batch or accumulation.micro_batch");
    micro_batch = divide_up(batch, *steps);
  }
  if (micro_batch > batch && accumulation.schedule == "constant")  // another may grow into it
    field["micro_batch"].reject(
        std::format("is {}, more than train.batch, {}", *micro_batch, batch));
  if (steps && divide_up(batch, *micro_batch) != *steps)
    field["steps"].reject(std::format("is {}, but a batch of {} in micro-batches of {} takes {}",
                                      *steps, batch, *micro_batch, divide_up(batch, *micro_batch)));
}

}  // namespace

PlanOptions read_plan_options(const Field& root) {
  PlanOptions options{read_train(root["train"]), read_memory(root["memory"]),
                      read_checkpointing(root["checkpointing"])};
  read_accumulation(root["accumulation"], root["train"]["batch"], options);
  for (const Field& path : root["plugins"].one_or_many()) options.plugins.push_back(path.path());
  return options;
}

void check_version(const Field& root) {
  if (root["version"] && root["version"].integer(1) != 1)
    root["version"].reject("is newer than this Snug, which reads version 1");
}

PlanOptions parse_adapter_run(std::string_view text) {
  const Field root = json::parse(text);
  root.allow({"version", "train", "memory", "checkpointing", "accumulation", "plugins"});
  root["train"].allow({"batch"});
  root["memory"].allow({"budget"});
  root["checkpointing"].allow({"strategy", "options"});
  root["accumulation"].allow({"schedule", "options", "micro_batch", "steps", "mode"});
  check_version(root);
  return read_plan_options(root);
}

}  // namespace snug::config
