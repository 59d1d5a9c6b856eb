module;
#include <algorithm>
#include <array>
#include <boost/json.hpp>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.config;

import snug.textio;

namespace snug::config {
namespace {

/// Checks the keys that stand for options of the same name, and returns all options.
std::string read_optimizer_options(const Field& field, const std::string& type) {
  std::vector<std::string> keys{"type",     "options",      "lr",     "weight_decay", "clip_norm",
                                "schedule", "warmup_steps", "min_lr", "no_decay"};
  boost::json::object options = json::parse_value(field["options"].object_text()).as_object();
  for (const auto& [key, owner] :
       {std::pair{"momentum", "sgd"}, {"betas", "adamw"}, {"eps", "adamw"}}) {
    const bool is_foreign = type != owner && (type == "adamw" || type == "sgd");
    if (!is_foreign) keys.emplace_back(key);
    if (!field[key]) continue;
    if (is_foreign)
      field[key].reject(std::format(R"(is for the type "{}", not "{}")", owner, type));
    if (!options.emplace(key, field[key].value()).second)
      field[key].reject("is also in optimizer.options");
  }
  field.allow(keys);
  if (field["momentum"]) field["momentum"].number(json::not_negative);
  if (field["eps"] && !field["eps"].is(json::Kind::List)) field["eps"].number(json::positive);
  if (field["betas"]) {
    const std::vector<Field> betas = field["betas"].items();
    if (betas.size() != 2) field["betas"].reject("must be a list of two numbers");
    for (const Field& beta : betas) beta.number(json::below_one);
  }
  return Field(options).object_text();
}

Optimizer read_optimizer(const Field& field) {
  Optimizer optimizer;
  if (field["type"]) optimizer.type = field["type"].string();
  optimizer.options = read_optimizer_options(field, optimizer.type);
  field["lr"].read(optimizer.lr, json::not_negative);
  optimizer.lr_is_default = !field["lr"];
  field["weight_decay"].read(optimizer.weight_decay, json::not_negative);
  for (const Field& pattern : field["no_decay"].one_or_many())
    optimizer.no_decay.push_back(pattern.string());
  field["clip_norm"].read(optimizer.clip_norm, json::positive);
  field["schedule"].choose(optimizer.schedule, {"constant", "linear", "cosine"});
  if (const Field warmup = field["warmup_steps"]; warmup.whole())
    warmup.read(optimizer.warmup_steps, 0);
  else
    warmup.read(optimizer.warmup_fraction,
                json::Range{0, 1, "a whole number of updates, or a fraction of the run below 1"});
  const double peak = optimizer.lr_is_default ? json::largest_float : optimizer.lr;
  field["min_lr"].read(optimizer.min_lr, json::Range{0, peak, "a number from 0 to optimizer.lr"});
  if (optimizer.min_lr > 0 && optimizer.schedule == Optimizer::Schedule::Constant)
    field["min_lr"].reject(R"(needs optimizer.schedule "linear" or "cosine")");
  return optimizer;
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
  if (dir.is(json::Kind::Boolean)) {
    dir.read(writes);
    if (writes) dir.reject("must be a path, or false to write nothing");
  }
  if (writes) output.dir = dir ? dir.path() : usual_dir;
  field["snapshot_every"].read(output.snapshot_every, 1);
  field["snapshot_minutes"].read(output.snapshot_minutes, json::positive);
  field["keep_snapshots"].read(output.keep_snapshots, 1);
  return output;
}

/// All but the data and the output.
Run read_training(const Field& root, bool with_model) {
  check_version(root);
  root.allow({"version", "seed", "threads", "precision", "model", "data", "loss", "optimizer",
              "train", "memory", "checkpointing", "accumulation", "plugins", "output", "$schema"});
  Run run;
  if (root["seed"]) run.seed = root["seed"].integer(0, INT64_MAX);
  if (root["threads"]) run.threads = static_cast<int>(root["threads"].integer(1, most_threads));
  root["precision"].choose(run.precision, {"float32", "bf16", "auto"});
  if (with_model)
    run.model = read_model(root["model"]);
  else if (root["model"].is(json::Kind::Object) &&
           root["model"].keys() == std::vector<std::string>{"quantize"})
    run.model.quantize = read_quantize(root["model"]["quantize"]);
  else if (root["model"])
    root["model"].reject("is a second model, beside the one built in C++");
  root["loss"].choose(run.loss, {"cross_entropy", "mse", "bce_with_logits"});
  if (run.model.transformer() && run.loss != Loss::CrossEntropy)
    root["loss"].reject(R"(must be "cross_entropy" for a transformer)");
  run.optimizer = read_optimizer(root["optimizer"]);
  static_cast<PlanOptions&>(run) = read_plan_options(root);
  return run;
}

/// Reads the keys of `data` that apply to samples from elsewhere, and returns the others.
std::vector<Field> read_sample_keys(const Field& data, Run& run, bool is_host) {
  Source& source = run.data.source;
  // A host's rows of tokens vary in length, as those of a JSONL file do.
  source.format = run.model.takes_tokens() ? Source::Format::Jsonl : Source::Format::Synthetic;
  if (!data.is(json::Kind::Object)) return {data};
  const bool names_columns =
      !is_host && run.model.takes_tokens() && !run.model.has_task(ModelTask::Language);
  std::vector<Field> others;
  for (const std::string& key : data.keys()) {
    if (run.model.takes_tokens() && key == "sequence")
      data[key].read(source.sequence, 1);
    else if (run.model.takes_tokens() && key == "truncate")
      data[key].read(source.truncate);
    else if (run.model.has_task(ModelTask::Language) && key == "chat")
      run.data.chat = read_chat(data[key]);
    else if (names_columns && (key == "text" || key == "target"))
      read_text_columns(data, run.model, source.columns);
    else if (run.model.transformer() == nullptr && key == "standardize" && data[key])
      data[key].read(run.data.standardize.emplace());
    else
      others.push_back(data[key]);
  }
  return others;
}

void settle_validation(const Field& field, Run& run) {
  Train& train = run.train;
  for (const auto& [key, is_used] : {std::pair{"validate_every", train.validate_every.has_value()},
                                     {"keep", train.keeps_best},
                                     {"patience", train.patience.has_value()}})
    if (is_used && !run.data.validates()) field[key].reject("needs data.validation");
  // A run of steps would validate only at its end, and have nothing to compare.
  if ((train.keeps_best || train.patience) && train.steps && !train.validate_every)
    train.validate_every = divide_up(*train.steps, 10);
}

Run read_run(const Field& root, const Path& file) {
  Run run = read_training(root, /*with_model=*/true);
  run.file = file;
  run.document = root.object_text();
  run.data = read_data(root["data"], run.model);
  if (!run.train.steps && !run.train.epochs) root["train"].reject("needs steps or epochs");
  settle_validation(root["train"], run);
  const bool is_synthetic = run.data.source.format == Source::Format::Synthetic;
  run.output = read_output(root["output"],
                           is_synthetic ? std::nullopt : std::optional(default_output(file)));
  return run;
}

}  // namespace

std::string read_run_file(const Path& file) { return read_text(file, json::largest_document); }

Run load_run(const Path& file, std::span<const std::string> overrides) {
  return parse_run(read_run_file(file), file, overrides);
}

Run parse_run(std::string_view text, const Path& file, std::span<const std::string> overrides) {
  Run run = in_context(file.string(), [&] {
    return read_run(json::parse(text, {file.parent_path(), overrides}), file);
  });
  return run;
}

Run read_model_run(const Field& root) {
  Run run = read_training(root, /*with_model=*/true);
  const Field data = root["data"];
  if (data.is(json::Kind::Object) && data["format"]) {
    run.data = read_data(data, run.model);
    if (!run.data.validates()) run.data.validation = run.data.source;
    return run;
  }
  for (const Field& other : read_sample_keys(data, run, /*is_host=*/false))
    if (other) other.reject("needs data.format");
  return run;
}

HostRun parse_host_run(std::string_view text, const Path& file,
                       std::span<const std::string> overrides, HostParts parts) {
  // A host may change its working directory while the trainer lives.
  const Path folder = std::filesystem::current_path() / file.parent_path();
  const Field root = json::parse(text, {folder, overrides});
  HostRun result{read_training(root, parts.model)};
  Run& run = result.run;
  const auto unused = [&](const Field& field, const char* reason) {
    if (field)
      result.unused.push_back(std::format("{} is not used, since {}", field.where(), reason));
  };
  unused(root["output"], "a host saves what it wants to keep");
  for (const char* key : {"validate_every", "keep", "patience"})
    unused(root["train"][key], "a host evaluates when it wants to");
  run.train.keeps_best = false;
  if (!parts.loss) unused(root["loss"], "the host has its own");
  if (!parts.optimizer) unused(root["optimizer"], "the host has its own");
  if (parts.data) {
    run.data = read_data(root["data"], run.model);
    // A folder of text leaves out the run file and the command's output.
    if (!file.empty()) run.file = folder / file.filename();
    run.output = read_output(root["output"],
                             file.empty() ? std::nullopt : std::optional(default_output(run.file)));
  } else {
    const char* const reason = "the host gives the samples; see read_data";
    for (const Field& field : read_sample_keys(root["data"], run, /*is_host=*/true))
      unused(field, reason);
    unused(root["train"]["epochs"], reason);
    run.train.epochs.reset();
  }
  if (run.train.steps || run.train.epochs) return result;
  if (run.optimizer.schedule != Optimizer::Schedule::Constant)
    root["optimizer"]["schedule"].reject("needs train.steps, the update at which it ends");
  if (run.optimizer.warmup_fraction > 0)
    root["optimizer"]["warmup_steps"].reject(
        "is a fraction of the run, so it needs train.steps, the update at which that ends");
  run.train.steps = INT64_MAX;
  return result;
}

}  // namespace snug::config
