// The JSON files of a model folder, and what the output folder gets in their place.
module;
#include <algorithm>
#include <boost/json/value.hpp>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.config;

import snug.textio;

namespace snug::config {
namespace {

using json::LazyObject;

constexpr const char* chat_key = "snug_chat";

/// The file as the output folder would get it so far.
std::optional<LazyObject> output_file(const Transformer& model, const std::optional<Path>& from,
                                      const char* name) {
  if (const auto file = model.rewritten.find(name); file != model.rewritten.end())
    return LazyObject(file->second);
  return from ? read_model_file(*from, name) : std::nullopt;
}

void set_special_token(Transformer& model, const char* key,
                       const std::optional<std::string>& text) {
  const Path folder = model.tokenizer->parent_path();
  const auto rewrite = [&](const char* name, LazyObject file) {
    file.set(key, text ? json::Value(*text) : json::Value());
    model.rewritten[name] = file.text();
  };
  rewrite("tokenizer_config.json",
          output_file(model, folder, "tokenizer_config.json").value_or(LazyObject()));
  if (std::optional<LazyObject> older = output_file(model, folder, "special_tokens_map.json"))
    rewrite("special_tokens_map.json", std::move(*older));
}

}  // namespace

bool has_file(const Path& folder, const char* name) {
  std::error_code absent;
  return std::filesystem::exists(folder / name, absent);
}

std::optional<LazyObject> read_model_file(const Path& folder, const char* name) {
  if (!has_file(folder, name)) return std::nullopt;
  const std::string text = read_text(folder / name, largest_model_file);
  return in_context(folder / name, [&] {
    LazyObject file(text);
    file.prefix = (folder / name).string() + ": ";
    return file;
  });
}

void describe_output(LazyObject config, const Field& own, Transformer& model) {
  for (const char* key : {"dtype", "torch_dtype"})
    if (config.has(key)) config.set(key, "float32");
  for (const char* key : {"bos_token_id", "eos_token_id"})  // or Transformers takes its defaults
    if (!config.has(key) && model.is_decoder()) config.set(key, nullptr);
  if (model.task != ModelTask::Language) {
    config.set("architectures", boost::json::array(1, json::Value(model.architecture())));
    config.erase("problem_type");
  }
  if (!model.tokenizer && !model.image) config.set(nn::tokenizer_key, "bytes");
  model.rewritten["config.json"] = config.text();
  if (model.image && !model.folder)  // as data::plain_transform has it
    model.rewritten["preprocessor_config.json"] =
        std::format(R"({{"image_processor_type": "ViTImageProcessor", "do_normalize": false, )"
                    R"("size": {{"height": {}, "width": {}}}}})",
                    (*model.image)[1], (*model.image)[2]);

  // Transformers generates by this file alone, if there is one.
  std::optional<LazyObject> generation = output_file(model, model.folder, "generation_config.json");
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    if (generation && own.has(key)) {
      generation->set(key, config[key].value());
      model.rewritten["generation_config.json"] = generation->text();
    }
}

void add_end_token(Transformer& model, Index token) {
  for (const char* name : {"config.json", "generation_config.json"}) {
    std::optional<LazyObject> file = output_file(model, model.folder, name);
    if (!file) continue;
    const std::vector<Field> stated = (*file)["eos_token_id"].one_or_many();
    if (std::ranges::count(stated, std::optional(token), &Field::whole) > 0) continue;
    boost::json::array ids(1, token);
    for (const Field& id : stated) ids.push_back(id.value());
    file->set("eos_token_id", stated.empty() ? ids[0] : json::Value(ids));
    model.rewritten[name] = file->text();
  }
}

void set_eos_token(Transformer& model, const std::optional<std::string>& text) {
  set_special_token(model, "eos_token", text);
}

void set_pad_token(Transformer& model, Index token, const std::string& text) {
  set_special_token(model, "pad_token", text);
  LazyObject config(model.rewritten.at("config.json"));
  config.set("pad_token_id", token);
  model.rewritten["config.json"] = config.text();
}

void record_layout(Transformer& model, std::optional<PromptLayout> layout) {
  LazyObject config(model.rewritten.at("config.json"));
  if (!layout)
    config.erase(chat_key);
  else if (layout == PromptLayout::Alpaca)
    config.set(chat_key, "alpaca");
  else
    config.set(chat_key, layout == PromptLayout::Template);
  model.rewritten["config.json"] = config.text();
}

std::optional<PromptLayout> recorded_layout(const Path& folder) {
  const std::optional<LazyObject> config = read_model_file(folder, "config.json");
  if (!config || !(*config)[chat_key]) return std::nullopt;
  const Field record = (*config)[chat_key];
  if (record.is("alpaca")) return PromptLayout::Alpaca;
  bool is_chat = false;
  record.read(is_chat);
  return is_chat ? PromptLayout::Template : PromptLayout::Plain;
}

void omit_bytes_mark(Transformer& model) {
  LazyObject config(model.rewritten.at("config.json"));
  config.erase(nn::tokenizer_key);
  model.rewritten["config.json"] = config.text();
}

}  // namespace snug::config
