module;
#include <algorithm>
#include <array>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <vector>

module snug.config;

import snug.textio;
import :field;
import :json;
import :model_files;

namespace snug::config {
namespace {

using Kind = Json::Kind;

// Transformers refuses 1 for 1.0 in the first, and 1e3 for 1000 in the second.
constexpr std::array<std::string_view, 3> float_keys{"initializer_range", "layer_norm_epsilon",
                                                     "rms_norm_eps"};
constexpr std::array<std::string_view, 16> integer_keys{"vocab_size",
                                                        "n_positions",
                                                        "n_embd",
                                                        "n_layer",
                                                        "n_head",
                                                        "n_inner",
                                                        "head_dim",
                                                        "max_position_embeddings",
                                                        "hidden_size",
                                                        "intermediate_size",
                                                        "num_hidden_layers",
                                                        "num_attention_heads",
                                                        "bos_token_id",
                                                        "eos_token_id",
                                                        "num_key_value_heads",
                                                        "pad_token_id"};

void respell_for_transformers(Json& member) {
  if (!member.integer) return;
  if (std::ranges::count(integer_keys, member.key) > 0)
    member.text = std::to_string(*member.integer);
  if (std::ranges::count(float_keys, member.key) > 0)
    member.text = std::format("{}.0", *member.integer);
}

/// The file as the output folder would get it so far.
std::optional<Json> output_file(const Transformer& model, const std::optional<Path>& from,
                                const char* name) {
  if (const auto file = model.rewritten.find(name); file != model.rewritten.end())
    return parse_model_file(file->second);
  return from ? read_model_file(*from, name) : std::nullopt;
}

}  // namespace

bool has_file(const Path& folder, const char* name) {
  std::error_code absent;
  return std::filesystem::exists(folder / name, absent);
}

std::optional<Json> read_model_file(const Path& folder, const char* name) {
  if (!has_file(folder, name)) return std::nullopt;
  const std::string text = read_text(folder / name, largest_model_file);
  try {
    return parse_model_file(text);
  } catch (const InputError& error) {
    throw InputError((folder / name).string() + ": " + error.what());
  }
}

void describe_output(Json config, const Json& own, Transformer& model) {
  for (const char* key : {"dtype", "torch_dtype"})
    if (config.has(key)) config.set(key, string_json("float32"));
  for (const char* key : {"bos_token_id", "eos_token_id"})  // or Transformers takes its defaults
    if (!config.has(key)) config.set(key, {});
  if (!model.tokenizer) config.set(tokenizer_key, string_json("bytes"));
  std::ranges::for_each(config.items, respell_for_transformers);
  model.rewritten["config.json"] = to_model_file(config);

  // Transformers generates by this file alone, if there is one.
  std::optional<Json> generation = output_file(model, model.folder, "generation_config.json");
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    if (generation && own.has(key)) {
      generation->set(key, *config.find(key));
      model.rewritten["generation_config.json"] = to_model_file(*generation);
    }
}

void add_end_token(Transformer& model, Index token) {
  const Json id{.kind = Kind::Number, .text = std::to_string(token), .integer = token};
  for (const char* name : {"config.json", "generation_config.json"}) {
    std::optional<Json> file = output_file(model, model.folder, name);
    if (!file) continue;
    const Json* stated = file->find("eos_token_id");
    std::vector<Json> ids;
    if (stated && stated->kind != Kind::Null)
      ids = stated->kind == Kind::List ? stated->items : std::vector{*stated};
    if (std::ranges::count(ids, id.integer, &Json::integer) > 0) continue;
    ids.insert(ids.begin(), id);
    file->set("eos_token_id", ids.size() == 1 ? id : Json{.kind = Kind::List, .items = ids});
    model.rewritten[name] = to_model_file(*file);
  }
}

void set_eos_token(Transformer& model, const std::optional<std::string>& text) {
  const Path folder = model.tokenizer->parent_path();
  const auto rewrite = [&](const char* name, Json file) {
    file.set("eos_token", text ? string_json(*text) : Json{});
    model.rewritten[name] = to_model_file(file);
  };
  rewrite("tokenizer_config.json",
          output_file(model, folder, "tokenizer_config.json").value_or(Json{.kind = Kind::Object}));
  if (std::optional<Json> older = output_file(model, folder, "special_tokens_map.json"))
    rewrite("special_tokens_map.json", std::move(*older));
}

void omit_bytes_mark(Transformer& model) {
  Json config = parse_model_file(model.rewritten.at("config.json"));
  std::erase_if(config.items, [](const Json& member) { return member.key == tokenizer_key; });
  model.rewritten["config.json"] = to_model_file(config);
}

}  // namespace snug::config
