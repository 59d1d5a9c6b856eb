// The list of families, and the keys of config.json that all of them have.
module;
#include <algorithm>
#include <array>
#include <boost/json/value.hpp>
#include <cmath>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {

Family bert();
Family distilbert();
Family gemma3_text();
Family gpt2();
Family llama();
Family ministral();
Family mistral();
Family phi3();
Family qwen2();
Family qwen3();
Family resnet();
Family roberta();
Family smollm3();
Family vit();

namespace {

using json::Field;

const std::vector<Family>& families() {
  static const std::vector<Family> all{bert(),      distilbert(), gemma3_text(), gpt2(),  llama(),
                                       ministral(), mistral(),    phi3(),        qwen2(), qwen3(),
                                       resnet(),    roberta(),    smollm3(),     vit()};
  return all;
}

const Family& read_family(const json::LazyObject& config) {
  const Field type = config["model_type"];
  std::vector<std::string> types;
  std::string list;
  for (const Family& family : families()) {
    if (!types.empty()) list += &family == &families().back() ? " and " : ", ";
    list += '"' + types.emplace_back(family.model_type) + '"';
  }
  if (type.is("gemma3"))
    type.reject(
        R"(is "gemma3", which also reads images. Snug has only its text model, "gemma3_text". )"
        "Save that with Transformers, and copy the tokenizer's files beside it: "
        "AutoModelForCausalLM.from_pretrained(FOLDER).model.language_model.save_pretrained(NEW)");
  if (type && std::ranges::count(types, type.string()) == 0)
    type.reject(
        std::format(R"(is "{}", which is not implemented; Snug has {})", type.string(), list));
  return families()[type.choice(types)];
}

/// Transformers refuses 1e3 for an integer, and 1 for some floats.
template <class Number>
void respell(json::LazyObject& file, const char* key) {
  if (const auto number = file[key].whole()) file.set(key, static_cast<Number>(*number));
}

Transformer read_keys(const Family& family, ConfigReader& config) {
  Transformer model = family.read(config);
  model.family = &family;
  for (const char* key : {"quantization_config", "auto_map", "pruned_heads", "per_layer_config"})
    if (!config[key].keys().empty()) config[key].reject("is not implemented");
  bool causal = model.is_decoder();
  config["is_causal"].read(causal);
  if (causal != model.is_decoder())
    config["is_causal"].reject(std::format("is {}, which is not implemented", causal));
  config["initializer_range"].read(model.init_deviation, json::not_negative);
  config.ignore({"model_type", "bos_token_id", "eos_token_id", "pad_token_id", tokenizer_key,
                 "snug_chat", "_name_or_path", "architectures", "dtype", "gradient_checkpointing",
                 "id2label", "label2id", "num_labels", "problem_type", "task_specific_params",
                 "torch_dtype", "transformers_version", "use_cache"});
  model.settings = config.settings;
  model.settings["model"] = family.model_type;
  return model;
}

}  // namespace

Field ConfigReader::operator[](const std::string& key) {
  ignore({key});
  return file_[key];
}

void ConfigReader::ignore(const std::vector<std::string>& unused) {
  for (const std::string& key : unused)
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
}

Index ConfigReader::size(const char* key, Index otherwise, const SizeOptions& options) {
  const char* given = options.alias && file_[options.alias] ? options.alias : key;
  ignore({key});
  file_[given].read(otherwise, 1, options.most);
  for (const char* name : {key, given}) respell<Index>(file_, name);
  return record(key, otherwise);
}

float ConfigReader::epsilon(const char* key, float otherwise) {
  (*this)[key].read(otherwise, json::positive);
  respell<double>(file_, key);
  return record(key, otherwise);
}

float ConfigReader::probability(const char* key, float otherwise) {
  (*this)[key].read(otherwise, json::probability);
  return record(key, otherwise);
}

bool ConfigReader::flag(const char* key, bool otherwise) {
  (*this)[key].read(otherwise);
  return record(key, otherwise);
}

std::optional<Index> ConfigReader::size_or_none(const char* key, std::optional<Index> absent) {
  const Field field = (*this)[key];
  if (!field) return has(key) ? std::nullopt : absent;
  const Index size = field.integer(1);
  respell<Index>(file_, key);
  return size;
}

std::vector<Field> ConfigReader::per_block(const char* key, Index blocks) {
  const Field list = (*this)[key];
  if (!list) return {};
  std::vector<Field> items = list.items();
  if (std::ssize(items) != blocks)
    list.reject(std::format("has {} items, but num_hidden_layers is {}", items.size(), blocks));
  return items;
}

void ConfigReader::set_null(const std::string& key) { file_.set(key, nullptr); }

kernels::Activation ConfigReader::activation(const char* key, const char* otherwise) {
  using enum kernels::Activation;
  const std::vector<std::string> names{
      "gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu", "relu", "silu", "swish", "tanh",
      "sigmoid"};
  constexpr std::array kinds{GeluTanh, GeluTanh, GeluTanh, Gelu, Relu, Silu, Silu, Tanh, Sigmoid};
  const Field name = (*this)[key];
  const kernels::Activation kind = kinds.at((name ? name : Field(otherwise)).choice(names));
  record(key, names[std::ranges::find(kinds, kind) - kinds.begin()]);  // its first name
  return kind;
}

void ConfigReader::read_heads(Transformer& model, const char* key, const char* width_key,
                              const char* alias) {
  model.heads = model.key_heads = size(key, 12, {.alias = alias});
  if (model.width % model.heads != 0)
    file_[key].reject(
        std::format("is {}, which must divide {}, {}", model.heads, width_key, model.width));
  model.head_width = model.width / model.heads;
  model.attention_scale = 1 / std::sqrt(static_cast<float>(model.head_width));
  model.attention.resize(model.blocks);
}

void ConfigReader::refuse_if_true(const char* key) {
  bool asked = false;
  (*this)[key].read(asked);
  if (asked) file_[key].reject("is not implemented");
}

Transformer read_transformer(json::LazyObject& config, const Field& own) {
  const json::LazyObject base = config;
  for (const std::string& key : own.keys()) config.set(key, own[key].value());
  const Family& family = read_family(config);

  // Reading an empty file lists the keys, so a misspelt one is named before it can do other harm.
  json::LazyObject empty;
  ConfigReader known(empty);
  read_keys(family, known);
  own.allow(known.keys);

  if (family.settle) family.settle(base, own, config);
  respell<double>(config, "initializer_range");
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    respell<Index>(config, key);
  ConfigReader reader(config);
  return read_keys(family, reader);
}

bool is_derived_buffer(std::string_view name) {
  return std::ranges::any_of(families(), [&](const Family& family) {
    return std::ranges::any_of(family.derived_buffers,
                               [&](const std::string& end) { return name.ends_with(end); });
  });
}

}  // namespace snug::nn
