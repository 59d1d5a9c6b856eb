// Snapshots store this text and a resumed run compares it, so the wording of a key is for keeps.
module;
#include <boost/json.hpp>
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

module snug.config;

namespace snug::config {
namespace {

template <class Enum>
std::string word(Enum value, const std::vector<const char*>& words) {
  return words.at(static_cast<std::size_t>(value));
}

std::string text_of(const Columns::Column& column) {
  return std::visit([](const auto& name) { return std::format("{}", name); }, column);
}

std::string text_of(const json::Field& value) {
  if (value.is(json::Kind::Number)) return std::format("{}", value.value().to_number<double>());
  if (!value.is(json::Kind::List)) return value ? boost::json::serialize(value.value()) : "null";
  std::string items;
  for (const json::Field& item : value.items())
    items += (items.empty() ? "" : ", ") + text_of(item);
  return '[' + items + ']';
}

Settings option_settings(const Optimizer& optimizer) {
  // Snapshots of adamw and sgd name the options of both.
  const Settings keys{
      {"optimizer.betas", "[0.9, 0.999]"}, {"optimizer.eps", "1e-08"}, {"optimizer.momentum", "0"}};
  Settings settings = optimizer.type == "adamw" || optimizer.type == "sgd" ? keys : Settings{};
  const json::Field options = json::parse(optimizer.options);
  for (const std::string& name : options.keys()) {
    const std::string key = "optimizer." + name;
    settings[keys.contains(key) ? key : "optimizer.options." + name] = text_of(options[name]);
  }
  return settings;
}

void set(Settings& settings, const char* key, const auto& value) {
  settings[key] = std::format("{}", value);
}

void extend(Settings& settings, const char* key, const std::string& item) {
  if (!item.empty()) settings[key] += (settings[key].empty() ? "" : " ") + item;
}

void record_data(const Data& data, Settings& settings) {
  const Source& source = data.source;
  set(settings, "data.format", name_of(source.format));
  for (const Columns::Column& column : source.columns.targets)
    extend(settings, "data.target", text_of(column));
  for (const Columns::Column& column : source.columns.ignore)
    extend(settings, "data.ignore", text_of(column));
  for (const std::string& column : source.columns.texts) extend(settings, "data.text", column);
  if (source.flips) extend(settings, "data.augment", "flip");
  if (source.crops) extend(settings, "data.augment", "crop");
  set(settings, "data.truncate", source.truncate);
  set(settings, "data.shuffle", data.shuffle);
  set(settings, "data.scale", source.scale);
  set(settings, "data.validation", data.held_out);
  if (source.sequence) set(settings, "data.sequence", *source.sequence);
  if (data.chat) set(settings, "data.chat", *data.chat);
}

}  // namespace

Settings settings_of(const Run& run) {
  Settings settings =
      std::visit([](const auto& model) { return nn::settings_of(model); }, run.model.family);
  for (const std::string& pattern : std::set(run.model.freeze.begin(), run.model.freeze.end()))
    extend(settings, "model.freeze", pattern);
  if (run.model.freezes_statistics) set(settings, "model.freeze_statistics", true);
  if (run.model.quantize)
    set(settings, "model.quantize", run.model.quantize == DType::Q8 ? "int8" : "int4");
  set(settings, "seed", run.seed);
  set(settings, "loss", word(run.loss, {"cross_entropy", "mse", "bce_with_logits"}));
  set(settings, "train.batch", run.train.batch);
  if (run.train.keeps_best) set(settings, "train.keep", "best");

  const Optimizer& optimizer = run.optimizer;
  set(settings, "optimizer.type", optimizer.type);
  set(settings, "optimizer.lr", optimizer.lr);
  if (optimizer.weight_decay) set(settings, "optimizer.weight_decay", *optimizer.weight_decay);
  settings.merge(option_settings(optimizer));
  if (optimizer.clip_norm) set(settings, "optimizer.clip_norm", *optimizer.clip_norm);
  for (const std::string& pattern : std::set(optimizer.no_decay.begin(), optimizer.no_decay.end()))
    extend(settings, "optimizer.no_decay", pattern);
  // The length of a run matters only to a rate that depends on it.
  const auto length = [&] {
    return run.train.steps ? std::format("{} steps", *run.train.steps)
                           : std::format("{} epochs", *run.train.epochs);
  };
  set(settings, "optimizer.warmup_steps", optimizer.warmup_steps);
  if (optimizer.warmup_fraction > 0)
    set(settings, "optimizer.warmup_steps",
        std::format("{} of {}", optimizer.warmup_fraction, length()));
  if (optimizer.schedule != Optimizer::Schedule::Constant)
    set(settings, "optimizer.schedule",
        std::format("{} to {} over {}", word(optimizer.schedule, {"", "linear", "cosine"}),
                    optimizer.min_lr, length()));

  record_data(run.data, settings);

  const Accumulation& accumulation = run.accumulation;
  set(settings, "accumulation.schedule", accumulation.schedule);
  set(settings, "accumulation.options", accumulation.options);
  set(settings, "accumulation.mode", accumulation.mean ? "mean" : "sum");
  set(settings, "accumulation.scale_lr", word(accumulation.scale_lr, {"none", "linear", "sqrt"}));
  return settings;
}

std::vector<Difference> differences(const Settings& first, const Settings& second) {
  const auto value_of = [](const Settings& settings, const std::string& key) {
    return settings.contains(key) ? '"' + settings.at(key) + '"' : "absent";
  };
  Settings both = first;
  both.insert(second.begin(), second.end());
  std::vector<Difference> found;
  for (const auto& [key, value] : both)
    if (value_of(first, key) != value_of(second, key))
      found.push_back({key, value_of(first, key), value_of(second, key)});
  return found;
}

}  // namespace snug::config
