// Snapshots store this text and a resumed run compares it, so the wording of a key is for keeps.
module;
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

module snug.config;

import snug.models;

namespace snug::config {
namespace {

template <class Enum>
std::string word(Enum value, const std::vector<const char*>& words) {
  return words.at(static_cast<std::size_t>(value));
}

std::string text_of(const Columns::Column& column) {
  return std::visit([](const auto& name) { return std::format("{}", name); }, column);
}

struct Writer {
  Settings settings;

  template <class T>
  void set(const std::string& key, const T& value) {
    settings[key] = std::format("{}", value);
  }

  void extend(const std::string& key, const std::string& item) {
    if (!item.empty()) settings[key] += (settings[key].empty() ? "" : " ") + item;
  }

  void add(const Optimizer& optimizer, const Train& train) {
    set("optimizer.type", word(optimizer.type, {"adamw", "sgd"}));
    set("optimizer.lr", optimizer.lr);
    set("optimizer.weight_decay", optimizer.weight_decay);
    set("optimizer.momentum", optimizer.momentum);
    set("optimizer.betas", std::format("[{}, {}]", optimizer.betas[0], optimizer.betas[1]));
    set("optimizer.eps", optimizer.eps);
    if (optimizer.clip_norm) set("optimizer.clip_norm", *optimizer.clip_norm);
    set("optimizer.warmup_steps", optimizer.warmup_steps);
    // The length of a run matters only to a rate that decays over it.
    if (optimizer.schedule != Optimizer::Schedule::Constant)
      set("optimizer.schedule",
          std::format("{} to {} over {} {}", word(optimizer.schedule, {"", "linear", "cosine"}),
                      optimizer.min_lr, train.steps ? *train.steps : *train.epochs,
                      train.steps ? "steps" : "epochs"));
  }

  void add(const Data& data) {
    const Source& source = data.source;
    set("data.format", word(source.format, {"npy", "idx", "csv", "text", "jsonl", "synthetic"}));
    for (const Columns::Column& column : source.columns.targets)
      extend("data.target", text_of(column));
    for (const Columns::Column& column : source.columns.ignore)
      extend("data.ignore", text_of(column));
    set("data.truncate", source.truncate);
    set("data.shuffle", data.shuffle);
    set("data.scale", data.source.scale);
    set("data.validation", data.held_out);
    if (data.source.sequence) set("data.sequence", *data.source.sequence);
  }

  void add(const Accumulation& accumulation) {
    set("accumulation.schedule", accumulation.schedule);
    set("accumulation.options", accumulation.options);
    set("accumulation.mode", accumulation.mean ? "mean" : "sum");
    set("accumulation.scale_lr", word(accumulation.scale_lr, {"none", "linear", "sqrt"}));
  }
};

}  // namespace

Settings settings_of(const Run& run) {
  Writer writer{
      std::visit([](const auto& model) { return nn::settings_of(model); }, run.model.family)};
  for (const std::string& pattern : std::set(run.model.freeze.begin(), run.model.freeze.end()))
    writer.extend("model.freeze", pattern);
  writer.add(run.optimizer, run.train);
  writer.add(run.data);
  writer.add(run.accumulation);
  writer.set("seed", run.seed);
  writer.set("loss", word(run.loss, {"cross_entropy", "mse", "bce_with_logits"}));
  writer.set("train.batch", run.train.batch);
  return writer.settings;
}

}  // namespace snug::config
