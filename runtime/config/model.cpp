module;
#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

module snug.config;

namespace snug::config {
namespace {

json::LazyObject config_in(const Field& path) {
  std::optional<json::LazyObject> config = read_model_file(path.path(), "config.json");
  if (!config)
    path.reject(std::format(
        "is {}, which is no folder with a config.json; to fetch a model by its name, install "
        "huggingface_hub and run: hf download NAME --local-dir FOLDER",
        path.path().string()));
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

Transformer read_transformer(const Field& model) {
  model.allow({"type", "path", "config", "lora", "weights", "freeze"});
  const Field path = model["path"];
  const Field own = model["config"];
  if (!path && !own) model.reject("needs a path to a model folder, or a config");

  json::LazyObject config = path ? config_in(path) : json::LazyObject();
  if (!path) config.prefix = own.where() + ".";
  if (path && own)
    config.prefix =
        std::format("{} with {}: ", (path.path() / "config.json").string(), own.where());
  Transformer result{nn::read_transformer(config, own)};
  if (model["lora"]) nn::read_lora(model["lora"], result);
  for (const Index id : tokens_of(config["bos_token_id"], result)) result.first_token = id;
  result.end_tokens = tokens_of(config["eos_token_id"], result);
  result.own_end_tokens = own.has("eos_token_id");
  result.tokenizer = find_tokenizer(model, config, result.vocabulary);
  if (path) {
    result.folder = path.path();
    for (const Field& id : own["eos_token_id"].one_or_many()) id.integer(-1, result.vocabulary - 1);
    // A model that was tuned to chat names the token that ends its turn there.
    const auto generation = read_model_file(path.path(), "generation_config.json");
    if (generation && !result.own_end_tokens)
      for (const Index id : tokens_of((*generation)["eos_token_id"], result))
        result.end_tokens.push_back(id);
  }
  const auto is_dropout = [](const std::string& key) {
    return key.find("drop") != std::string::npos;
  };
  if (!model["weights"] && std::ranges::all_of(own.keys(), is_dropout))
    result.lora_base = result.folder;
  describe_output(std::move(config), own, result);
  return result;
}

}  // namespace

Model read_model(const Field& model) {
  if (!model) model.reject("is required");
  Model result;
  if (model["type"].choice({"sequential", "transformer"}) == 0) {
    model.allow({"type", "input", "layers", "weights", "freeze"});
    result.family = nn::read_sequential(model["input"], model["layers"]);
  } else {
    result.weights = result.family.emplace<Transformer>(read_transformer(model)).folder;
  }
  if (model["weights"]) result.weights = model["weights"].path();
  for (const Field& pattern : model["freeze"].one_or_many())
    result.freeze.push_back(pattern.string());
  return result;
}

}  // namespace snug::config
