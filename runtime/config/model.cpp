module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.config;

import snug.hub;
import :locate;

namespace snug::config {
namespace {

json::LazyObject config_in(const Path& folder, const Field& path) {
  std::optional<json::LazyObject> config = read_model_file(folder, "config.json");
  if (!config)
    path.reject(std::format("is {}, which is no folder with a config.json{}", folder.string(),
                            has_file(folder, "adapter_config.json")
                                ? "; give an adapter as model.lora.path, beside its base"
                                : ""));
  return std::move(*config);
}

/// Files also give ids such as -1, for none.
std::vector<Index> tokens_of(const Field& ids, const Transformer& model) {
  std::vector<Index> tokens;
  for (const Field& field : ids.one_or_many())
    if (const Index id = field.integer(-INT32_MAX); id >= 0 && id < model.vocabulary)
      tokens.push_back(id);
  return tokens;
}

void read_tokens(const json::LazyObject& config, const Field& own, Transformer& model) {
  for (const Index id : tokens_of(config["bos_token_id"], model)) model.first_token = id;
  if (model.task != ModelTask::Language)
    for (const Index id : tokens_of(config["pad_token_id"], model)) model.padding = id;
  model.end_tokens = tokens_of(config["eos_token_id"], model);
  model.own_end_tokens = own.has("eos_token_id");
  if (!model.folder) return;
  for (const Field& id : own["eos_token_id"].one_or_many()) id.integer(-1, model.vocabulary - 1);
  // A model that was tuned to chat names the token that ends its turn there.
  const auto generation = read_model_file(*model.folder, "generation_config.json");
  if (generation && !model.own_end_tokens)
    for (const Index id : tokens_of((*generation)["eos_token_id"], model))
      model.end_tokens.push_back(id);
}

/// What an adapter names as its base: the model at `path`, unless the run departs from it.
std::optional<std::string> base_of(const Field& model, const std::optional<hub::Location>& path) {
  const auto is_dropout = [](const std::string& key) {
    return key.find("drop") != std::string::npos;
  };
  if (!path || model["weights"] || !std::ranges::all_of(model["config"].keys(), is_dropout))
    return std::nullopt;
  return path->name.value_or(std::filesystem::absolute(path->path).lexically_normal().string());
}

/// Its files come from the hub only if they are needed.
std::optional<Path> folder_with(const Field& path, hub::Part part) {
  return path ? std::optional(locate(path, part).path) : std::nullopt;
}

void settle_task(const Field& keys, const json::LazyObject& config, Transformer& model) {
  const std::optional<ModelTask> task = read_task(keys["task"], config, model);
  model.task = task.value_or(ModelTask::Embed);
  model.longest_text = model.positions;
  if (model.image) folder_with(keys["path"], hub::Part::Preprocessor);
  if (model.task == ModelTask::Embed) {
    const std::optional<Path> folder = folder_with(keys["path"], hub::Part::Pooling);
    if (!task && !(folder && has_file(*folder, "modules.json")))
      keys["task"].reject(std::format(R"(is required for this {} model: "classify" or "embed")",
                                      model.model_type()));
    read_pooling(folder, model);
  }
  if (model.task == ModelTask::Language) return;
  model.settings["model.task"] = model.task == ModelTask::Classify ? "classify" : "embed";
}

/// Gives `result` the family, and the classes if the run fixes them.
void read_transformer(const Field& model, Model& result) {
  const std::optional<Path>& weights = result.weights;
  const Field path = model["path"];
  const Field own = model["config"];
  if (!path && !own) model.reject("needs a path to a model folder, or a config");

  std::optional<hub::Location> location;
  if (path) location = locate(path, hub::Part::Description);
  json::LazyObject config = path ? config_in(location->path, path) : json::LazyObject();
  if (!path) config.prefix = own.where() + ".";
  if (path && own)
    config.prefix =
        std::format("{} with {}: ", (location->path / "config.json").string(), own.where());
  const json::LazyObject stored = config;
  auto& read = result.family.emplace<Transformer>(Transformer{nn::read_transformer(config, own)});
  settle_task(model, config, read);
  Schema schema;
  if (read.task == ModelTask::Classify) schema.labels = read_classes(stored, config, own, read);
  if (model["lora"]) read_lora(model, base_of(model, location), config, read);
  // Only now, so that a model that Snug cannot run costs no long download.
  if (path) read.folder = weights ? location->path : locate(path, hub::Part::Model).path;
  if (!read.image) {
    read_tokens(config, own, read);
    read.tokenizer = find_tokenizer(read.folder, weights, config, read.vocabulary);
  }
  describe_output(std::move(config), own, read);
  result.adopt(std::move(schema));
  if (!result.weights) result.weights = read.folder;
}

void freeze_statistics(const Field& field, Model& model) {
  field.read(model.freezes_statistics);
  if (!model.freezes_statistics) return;
  auto* transformer = std::get_if<Transformer>(&model.family);
  if (transformer) transformer->freezes_statistics = true;
  if (transformer ? transformer->residual_blocks.empty()
                  : !nn::freeze_statistics(std::get<Sequential>(model.family).layers))
    field.reject("is for batch norm, and the model has none");
}

void read_weights(const Field& field, hub::Part part, Model& model) {
  if (!field) return;
  model.weights = field.path();
  try {
    model.weights = locate(field, part).path;
  } catch (const InputError& error) {
    model.weights_fault = error.what();
  }
}

}  // namespace

const Transformer* Model::transformer() const { return std::get_if<Transformer>(&family); }

bool Model::has_task(ModelTask task) const {
  return transformer() != nullptr && transformer()->task == task;
}

bool Model::takes_tokens() const { return transformer() != nullptr && !transformer()->image; }

std::optional<DType> read_quantize(const Field& field) {
  constexpr std::array<std::optional<DType>, 3> dtypes{std::nullopt, DType::Q8, DType::Q4};
  return field ? dtypes.at(field.choice({"none", "int8", "int4"})) : std::nullopt;
}

Model read_model(const Field& model) {
  if (!model) model.reject("is required");
  Model result;
  if (model["type"].choice({"sequential", "transformer"}) == 0) {
    model.allow({"type", "input", "layers", "weights", "freeze", "freeze_statistics", "quantize"});
    result.family = nn::read_sequential(model["input"], model["layers"]);
    read_weights(model["weights"], hub::Part::Weights, result);
  } else {
    model.allow({"type", "path", "config", "task", "lora", "weights", "freeze", "freeze_statistics",
                 "quantize"});
    // Without a path, the tokenizer lies beside the weights.
    read_weights(model["weights"], model["path"] ? hub::Part::Weights : hub::Part::Model, result);
    read_transformer(model, result);
  }
  freeze_statistics(model["freeze_statistics"], result);
  for (const Field& pattern : model["freeze"].one_or_many())
    result.freeze.push_back(pattern.string());
  result.quantize = read_quantize(model["quantize"]);
  return result;
}

}  // namespace snug::config
