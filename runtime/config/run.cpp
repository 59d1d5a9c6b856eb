module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.config;

import snug.textio;
import :field;
import :json;

namespace snug::config {
namespace {

/// At the usual rate, a few updates undo what a pretrained model knows.
constexpr double fine_tuning_rate = 5e-5;

bool tunes_every_weight(const Model& model) {
  const auto* transformer = std::get_if<Transformer>(&model.family);
  return transformer != nullptr && model.weights && !transformer->lora;
}

Optimizer read_optimizer(const Field& field, const Model& model) {
  Optimizer optimizer;
  field["type"].choose(optimizer.type, {"adamw", "sgd"});
  std::vector<std::string> keys{"type",     "lr",           "weight_decay", "clip_norm",
                                "schedule", "warmup_steps", "min_lr"};
  const bool is_sgd = optimizer.type == Optimizer::Type::Sgd;
  for (const auto& [key, of_sgd] : {std::pair{"momentum", true}, {"betas", false}, {"eps", false}})
    if (of_sgd == is_sgd)
      keys.emplace_back(key);
    else if (field[key])
      field[key].reject(std::format(R"(is only for the type "{}")", of_sgd ? "sgd" : "adamw"));
  field.allow(keys);
  if (is_sgd) optimizer.weight_decay = 0;

  field["lr"].read(optimizer.lr, not_negative);
  optimizer.lr_is_default = !field["lr"];
  field["weight_decay"].read(optimizer.weight_decay, not_negative);
  field["momentum"].read(optimizer.momentum, not_negative);
  field["eps"].read(optimizer.eps, positive);
  if (field["betas"]) {
    const std::vector<Field> betas = field["betas"].items();
    if (betas.size() != 2) field["betas"].reject("must be a list of two numbers");
    optimizer.betas = {betas[0].number(below_one), betas[1].number(below_one)};
  }
  field["clip_norm"].read(optimizer.clip_norm, positive);
  field["schedule"].choose(optimizer.schedule, {"constant", "linear", "cosine"});
  field["warmup_steps"].read(optimizer.warmup_steps, 0);
  field["min_lr"].read(optimizer.min_lr, Range{0, optimizer.lr, "a number from 0 to optimizer.lr"});
  if (optimizer.min_lr > 0 && optimizer.schedule == Optimizer::Schedule::Constant)
    field["min_lr"].reject(R"(needs optimizer.schedule "linear" or "cosine")");
  if (optimizer.lr_is_default && !is_sgd && tunes_every_weight(model))
    optimizer.lr = std::max(fine_tuning_rate, optimizer.min_lr);
  return optimizer;
}

Train read_train(const Field& field) {
  field.allow({"steps", "epochs", "batch", "validate_every"});
  Train train;
  field["steps"].read(train.steps, 1);
  field["epochs"].read(train.epochs, 1);
  if (train.steps && train.epochs) field.reject("takes steps or epochs, not both");
  field["batch"].read(train.batch, 1);
  field["validate_every"].read(train.validate_every, 1);
  return train;
}

Bytes read_size(const Field& field) {
  if (!field.is(Json::Kind::String)) return field.integer(0, Index{1} << 62);
  try {
    return parse_bytes(field.string());
  } catch (const InputError& error) {
    throw InputError(field.where() + ": " + error.what());
  }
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
void read_accumulation(const Field& field, const Field& batch_field, Run& run) {
  field.allow({"schedule", "options", "micro_batch", "steps", "mode", "scale_lr"});
  Accumulation& accumulation = run.accumulation;
  if (field["schedule"]) accumulation.schedule = field["schedule"].string();
  accumulation.options = field["options"].object_text();
  field["mode"].choose(accumulation.mean, {"sum", "mean"});
  field["scale_lr"].choose(accumulation.scale_lr, {"none", "linear", "sqrt"});

  std::optional<Index>& micro_batch = accumulation.micro_batch;
  Index& batch = run.train.batch;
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

Path default_output(const Path& file) {
  std::error_code absent;
  const bool is_piped = !std::filesystem::is_regular_file(file, absent) ||
                        file.native().starts_with("/dev/fd/") || file == "/dev/stdin";
  if (is_piped) return "run.out";
  return (file.extension() == ".json" ? Path(file).replace_extension() : file).native() + ".out";
}

Output read_output(const Field& field, const std::optional<Path>& usual_dir) {
  field.allow({"dir", "snapshot_every", "snapshot_minutes", "keep_snapshots"});
  Output output;
  const Field dir = field["dir"];
  bool writes = true;
  if (dir.is(Json::Kind::Boolean)) {
    dir.read(writes);
    if (writes) dir.reject("must be a path, or false to write nothing");
  }
  if (writes) output.dir = dir ? dir.path() : usual_dir;
  field["snapshot_every"].read(output.snapshot_every, 1);
  field["snapshot_minutes"].read(output.snapshot_minutes, positive);
  field["keep_snapshots"].read(output.keep_snapshots, 1);
  return output;
}

bool takes_tokens(const Run& run) { return !std::holds_alternative<Sequential>(run.model.family); }

/// All but the data and the output.
Run read_training(const Field& root, bool with_model) {
  check_version(root);
  root.allow({"version", "seed", "threads", "model", "data", "loss", "optimizer", "train", "memory",
              "checkpointing", "accumulation", "plugins", "output", "$schema"});
  Run run;
  if (root["seed"]) run.seed = root["seed"].integer(0, INT64_MAX);
  if (root["threads"]) run.threads = static_cast<int>(root["threads"].integer(1, most_threads));
  if (with_model)
    run.model = read_model(root["model"]);
  else if (root["model"])
    root["model"].reject("is a second model, beside the one built in C++");
  root["loss"].choose(run.loss, {"cross_entropy", "mse", "bce_with_logits"});
  if (takes_tokens(run) && run.loss != Loss::CrossEntropy)
    root["loss"].reject(R"(must be "cross_entropy" for a transformer)");
  run.optimizer = read_optimizer(root["optimizer"], run.model);
  run.train = read_train(root["train"]);
  run.memory = read_memory(root["memory"]);
  run.checkpointing = read_checkpointing(root["checkpointing"]);
  read_accumulation(root["accumulation"], root["train"]["batch"], run);
  for (const Field& path : root["plugins"].one_or_many()) run.plugins.push_back(path.path());
  return run;
}

Run read_run(const Field& root, const Path& file) {
  Run run = read_training(root, /*with_model=*/true);
  run.file = file;
  run.data = read_data(root["data"], takes_tokens(run));
  if (!run.train.steps && !run.train.epochs) root["train"].reject("needs steps or epochs");
  if (run.train.validate_every && !run.data.validates())
    root["train"]["validate_every"].reject("needs data.validation");
  const bool is_synthetic = run.data.source.format == Source::Format::Synthetic;
  run.output = read_output(root["output"],
                           is_synthetic ? std::nullopt : std::optional(default_output(file)));
  return run;
}

Json document_of(std::string_view text, std::span<const std::string> overrides) {
  Json document = parse_json(text);
  for (const std::string& assignment : overrides) apply_override(document, assignment);
  return document;
}

}  // namespace

std::string read_run_file(const Path& file) { return read_text(file, largest_settings); }

Run load_run(const Path& file, std::span<const std::string> overrides) {
  const std::string text = read_run_file(file);
  try {
    const Json document = document_of(text, overrides);
    const Path folder = file.parent_path();
    return read_run(Field(&document, "", folder), file);
  } catch (const InputError& error) {
    throw InputError(file.string() + ": " + error.what());
  }
}

Run parse_embedded_run(std::string_view text, const Path& folder,
                       std::span<const std::string> overrides, bool with_model) {
  const Json document = document_of(text, overrides);
  const Field root(&document, "", folder);
  Run run = read_training(root, with_model);
  if (run.memory.offload_dir)
    root["memory"]["offload"].reject(
        "is only for the snug command: an embedded trainer hands out views of its weights");
  run.data.source.format = Source::Format::Synthetic;  // the one that has no file
  root["data"]["sequence"].read(run.data.source.sequence, 1);
  if (const Field flag = root["data"]["standardize"]) flag.read(run.data.standardize.emplace());
  if (!run.train.steps && run.optimizer.schedule != Optimizer::Schedule::Constant)
    root["optimizer"]["schedule"].reject("needs train.steps, the update at which it ends");
  return run;
}

Run parse_adapter_run(std::string_view text) {
  const Json document = parse_json(text);
  const Path folder;
  const Field root(&document, "", folder);
  root.allow({"version", "train", "memory", "checkpointing", "accumulation", "plugins"});
  root["train"].allow({"batch"});
  root["memory"].allow({"budget"});
  root["checkpointing"].allow({"strategy", "options"});
  root["accumulation"].allow({"schedule", "options", "micro_batch", "steps", "mode"});
  return read_training(root, /*with_model=*/false);
}

}  // namespace snug::config
