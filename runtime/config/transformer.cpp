module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.config;

import :field;
import :json;

namespace snug::config {
namespace {

using Family = Transformer::Family;

Json text(std::string value) { return {.kind = Json::Kind::String, .text = std::move(value)}; }

bool has_file(const Path& folder, const char* name) {
  std::error_code absent;
  return std::filesystem::exists(folder / name, absent);
}

Json object_in(const Path& file) {
  const std::string contents = read_text(file, largest_settings);
  try {
    const Json document = parse_json(contents);
    return Field(&document, "", file).object();
  } catch (const InputError& error) {
    throw InputError(file.string() + ": " + error.what());
  }
}

Json config_in(const Field& path) {
  const Path folder = path.path();
  if (!has_file(folder, "config.json"))
    path.reject(std::format(
        "is {}, which is no folder with a config.json; examples/download_model.py fetches a model "
        "by its name",
        folder.string()));
  return object_in(folder / "config.json");
}

/// Files also give ids such as -1, for none.
std::vector<Index> tokens_of(const Field& ids, const Transformer& model) {
  std::vector<Index> tokens;
  for (const Field& field : ids.one_or_many())
    if (const Index id = field.integer(-INT32_MAX); id >= 0 && id < model.vocabulary)
      tokens.push_back(id);
  return tokens;
}

/// A model that was tuned to chat names the token that ends its turn there.
void read_generation_config(const Path& folder, Transformer& model) {
  if (!has_file(folder, "generation_config.json")) return;
  const Path file = folder / "generation_config.json";
  const Json document = object_in(file);
  for (const Index id :
       tokens_of(Field(&document, file.string() + ":", file)["eos_token_id"], model))
    model.end_tokens.push_back(id);
}

std::optional<Path> tokenizer_in(const Path& folder) {
  // Other files in place of tokenizer.json mean that bytes would be the wrong tokens, so asking for
  // the missing file is left to give the error, if text is ever read.
  const bool has_one = std::ranges::any_of(
      std::array{"tokenizer.json", "tokenizer_config.json", "tokenizer.model", "vocab.json"},
      [&](const char* name) { return has_file(folder, name); });
  return has_one ? std::optional(folder / "tokenizer.json") : std::nullopt;
}

void read_config(const Field& config, const Field& own, Transformer& model) {
  const Field type = config["model_type"];
  if (type && !type.is("gpt2") && !type.is("llama"))
    type.reject(std::format(R"(is "{}", which is not implemented; Snug has "gpt2" and "llama")",
                            type.string()));
  model.family = static_cast<Family>(type.choice({"gpt2", "llama"}));
  for (const char* key : {"quantization_config", "auto_map", "pruned_heads"})
    if (config[key].object_text() != "{}") config[key].reject("is not implemented");
  bool causal = true;
  config["is_causal"].read(causal);
  if (!causal) config["is_causal"].reject("is false, which is not implemented");
  (model.family == Family::Gpt2 ? read_gpt2 : read_llama)(config, own, model);

  if (config["vocab_size"]) model.vocabulary = config["vocab_size"].integer(1, most_width);
  config["initializer_range"].read(model.init_deviation, not_negative);
  config["tie_word_embeddings"].read(model.tie_head);
  if (model.padding && *model.padding < 0) *model.padding += model.vocabulary;  // from the end
  for (const Index id : tokens_of(config["bos_token_id"], model)) model.first_token = id;
  model.end_tokens = tokens_of(config["eos_token_id"], model);
}

Lora read_lora(const Field& field, Family family) {
  field.allow({"rank", "alpha", "targets"});
  Lora lora;
  if (field["rank"]) lora.rank = field["rank"].integer(1, most_width);
  field["alpha"].read(lora.alpha, positive);
  for (const Field& target : field["targets"].one_or_many())
    lora.targets.push_back(target.string());
  if (field["targets"] && lora.targets.empty()) field["targets"].reject("must name a layer");
  if (lora.targets.empty() && family == Family::Gpt2) lora.targets = {"c_attn"};
  if (lora.targets.empty()) lora.targets = {"q_proj", "v_proj"};
  return lora;
}

/// What Transformers needs to load the float32 result, and to see the same special tokens.
std::string output_config(Json config) {
  for (const char* key : {"dtype", "torch_dtype"})
    if (config.find(key)) config.set(key, text("float32"));
  for (const char* key : {"bos_token_id", "eos_token_id"})
    if (!config.find(key)) config.set(key, {});
  for (Json& member : config.items)  // it refuses 1 for 1.0 in these
    for (const char* key : {"initializer_range", "layer_norm_epsilon", "rms_norm_eps"})
      if (member.key == key) member.integer.reset();
  return to_text(config);
}

}  // namespace

std::vector<std::string> with_common_keys(std::vector<std::string> keys) {
  keys.insert(keys.end(), {"model_type",
                           "vocab_size",
                           "initializer_range",
                           "tie_word_embeddings",
                           "bos_token_id",
                           "eos_token_id",
                           "pad_token_id",
                           "quantization_config",
                           "auto_map",
                           "pruned_heads",
                           "is_causal",
                           "_name_or_path",
                           "architectures",
                           "dtype",
                           "gradient_checkpointing",
                           "id2label",
                           "label2id",
                           "task_specific_params",
                           "torch_dtype",
                           "transformers_version",
                           "use_cache"});
  return keys;
}

Activation read_activation(const Field& name, Activation otherwise) {
  using enum Activation;
  constexpr std::array meanings{GeluTanh, GeluTanh, GeluTanh, Gelu,   Relu,
                                Silu,     Silu,     Tanh,     Sigmoid};
  if (!name) return otherwise;
  return meanings.at(name.choice({"gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu", "relu",
                                  "silu", "swish", "tanh", "sigmoid"}));
}

void refuse_if_true(const Field& flag) {
  bool asked = false;
  flag.read(asked);
  if (asked) flag.reject("is not implemented");
}

Transformer read_transformer(const Field& model) {
  model.allow({"type", "path", "config", "lora", "weights", "freeze"});
  const Field own = model["config"];
  if (!model["path"] && !own) model.reject("needs a path to a model folder, or a config");

  Transformer result;
  Json config{.kind = Json::Kind::Object};
  std::string origin = own.where();
  if (model["path"]) {
    result.folder = model["path"].path();
    config = config_in(model["path"]);
    result.tokenizer = tokenizer_in(*result.folder);
    origin = (*result.folder / "config.json").string() + (own ? " with " + origin : "") + ":";
  }
  for (const Json& member : own.object().items) config.set(member.key, member);

  const Path no_folder;
  read_config(Field(&config, origin, no_folder), own, result);
  if (result.folder) read_generation_config(*result.folder, result);
  if (model["lora"]) {
    result.lora = read_lora(model["lora"], result.family);
    const auto is_dropout = [](const Json& member) {
      return member.key.find("drop") != std::string::npos;
    };
    if (!model["weights"] && std::ranges::all_of(own.object().items, is_dropout))
      result.lora->base = result.folder;
  }
  result.json = output_config(std::move(config));
  return result;
}

std::string adapter_config(const Transformer& model) {
  Json targets{.kind = Json::Kind::List};
  for (const std::string& target : model.lora->targets) targets.items.push_back(text(target));
  const Json base = model.lora->base
                        ? text(std::filesystem::absolute(*model.lora->base).lexically_normal())
                        : Json{};
  return std::format(
      R"({{"peft_type":"LORA","task_type":"CAUSAL_LM","base_model_name_or_path":{},"r":{},)"
      R"("lora_alpha":{},"lora_dropout":0.0,"bias":"none","target_modules":{},)"
      R"("fan_in_fan_out":{},"inference_mode":true}})",
      to_text(base), model.lora->rank, model.lora->alpha, to_text(targets),
      model.family == Family::Gpt2);
}

}  // namespace snug::config
