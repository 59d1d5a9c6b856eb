module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <filesystem>
#include <format>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.config;

import :field;
import :json;
import :model_files;

namespace snug::config {
namespace {

using Family = Transformer::Family;

Json config_in(const Field& path) {
  std::optional<Json> config = read_model_file(path.path(), "config.json");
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

/// A model that was tuned to chat names the token that ends its turn there.
void read_generation_config(const Path& folder, Transformer& model) {
  const std::optional<Json> document = read_model_file(folder, "generation_config.json");
  if (!document) return;
  const Field file(&*document, (folder / "generation_config.json").string() + ":", folder);
  for (const Index id : tokens_of(file["eos_token_id"], model)) model.end_tokens.push_back(id);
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
                           tokenizer_key,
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
  Json base{.kind = Json::Kind::Object};
  std::string origin = own.where();
  if (model["path"]) {
    result.folder = model["path"].path();
    base = config_in(model["path"]);
    origin = (*result.folder / "config.json").string() + (own ? " with " + origin : "") + ":";
  }
  const Json overrides = own.object();
  Json config = base;
  for (const Json& member : overrides.items) config.set(member.key, member);
  settle_rope(base, overrides, config);

  const Path no_folder;
  const Field whole(&config, origin, no_folder);
  read_config(whole, own, result);
  result.tokenizer = find_tokenizer(model, whole, result.vocabulary);
  result.own_end_tokens = overrides.has("eos_token_id");
  if (result.folder) {
    for (const Field& id : own["eos_token_id"].one_or_many()) id.integer(-1, result.vocabulary - 1);
    if (!result.own_end_tokens) read_generation_config(*result.folder, result);
  }
  if (model["lora"]) {
    result.lora = read_lora(model["lora"], result.family);
    const auto is_dropout = [](const Json& member) {
      return member.key.find("drop") != std::string::npos;
    };
    if (!model["weights"] && std::ranges::all_of(overrides.items, is_dropout))
      result.lora->base = result.folder;
  }
  describe_output(std::move(config), overrides, result);
  return result;
}

std::string adapter_config(const Transformer& model) {
  Json targets{.kind = Json::Kind::List};
  for (const std::string& target : model.lora->targets)
    targets.items.push_back(string_json(target));
  const Json base =
      model.lora->base
          ? string_json(std::filesystem::absolute(*model.lora->base).lexically_normal())
          : Json{};
  return std::format(
      R"({{"peft_type":"LORA","task_type":"CAUSAL_LM","base_model_name_or_path":{},"r":{},)"
      R"("lora_alpha":{},"lora_dropout":0.0,"bias":"none","target_modules":{},)"
      R"("fan_in_fan_out":{},"inference_mode":true}})",
      to_text(base), model.lora->rank, model.lora->alpha, to_text(targets),
      model.family == Family::Gpt2);
}

}  // namespace snug::config
