// The files with which sentence-transformers makes an embedding model of a folder.
module;
#include <algorithm>
#include <array>
#include <boost/json/value.hpp>
#include <cstddef>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.config;

import snug.textio;

namespace snug::config {
namespace {

constexpr const char* modules_name = "modules.json";
constexpr const char* limits_name = "sentence_bert_config.json";
constexpr const char* prompts_name = "config_sentence_transformers.json";

/// Newer files name the mode, and older ones have a flag for each. In the order of TokenPooling.
struct Mode {
  const char* name;
  const char* flag;
};
constexpr std::array<Mode, 6> modes{{{"cls", "pooling_mode_cls_token"},
                                     {"lasttoken", "pooling_mode_lasttoken"},
                                     {"mean", "pooling_mode_mean_tokens"},
                                     {"max", "pooling_mode_max_tokens"},
                                     {"mean_sqrt_len_tokens", "pooling_mode_mean_sqrt_len_tokens"},
                                     {"weightedmean", "pooling_mode_weightedmean_tokens"}}};
constexpr std::size_t implemented_modes = 3;

const Mode& mode_of(const Transformer& model) {
  return modes.at(static_cast<std::size_t>(model.pooling));
}

ops::TokenPooling pooling_in(const Path& folder) {
  const std::optional<json::LazyObject> file = read_model_file(folder, "config.json");
  if (!file) throw InputError(folder.string() + " lacks the config.json that says how to pool");
  const std::vector<Field> named = (*file)["pooling_mode"].one_or_many();
  std::vector<std::size_t> chosen;
  std::string names;
  for (std::size_t index = 0; index < modes.size(); ++index) {
    const auto [name, flag] = modes.at(index);
    bool is_on = std::ranges::any_of(named, [&](const Field& item) { return item.is(name); });
    if (named.empty()) (*file)[flag].read(is_on);
    if (!is_on) continue;
    chosen.push_back(index);
    names += std::format(R"({}"{}")", names.empty() ? "" : " and ", name);
  }
  if (chosen.size() != 1 || chosen[0] >= implemented_modes)
    throw InputError(
        std::format(R"({}it pools by {}, but Snug has one of "mean", "cls" and "lasttoken")",
                    file->prefix, names.empty() ? "no known mode" : names));
  return static_cast<ops::TokenPooling>(chosen[0]);
}

void read_modules(const Path& folder, Transformer& model) {
  const Path file = folder / modules_name;
  const std::string text = read_text(file, json::largest_document);
  in_context(file, [&] {
    for (const Field& item : Field(json::parse_value(text), "the list").items()) {
      const std::string type = item["type"].string();
      if (type.ends_with(".Pooling"))
        model.pooling = pooling_in(folder / item["path"].string());
      else if (type.ends_with(".Normalize"))
        model.normalizes = true;
      else if (!type.ends_with(".Transformer"))
        throw InputError(std::format(R"(the module "{}" is not implemented)", type));
    }
  });
}

void read_options(const Path& folder, Transformer& model) {
  const auto limits = read_model_file(folder, limits_name).value_or(json::LazyObject());
  const auto tokenizer =
      read_model_file(folder, "tokenizer_config.json").value_or(json::LazyObject());
  const Field limit =
      limits["max_seq_length"] ? limits["max_seq_length"] : tokenizer["model_max_length"];
  if (const Index longest = limit.whole().value_or(0); longest > 0)
    model.longest_text = std::min(model.longest_text, longest);
  bool lowers = false;
  limits["do_lower_case"].read(lowers);
  if (lowers) limits["do_lower_case"].reject("is not implemented");
  if (const auto prompts = read_model_file(folder, prompts_name)) {
    if (const Field prompt = (*prompts)["default_prompt_name"]) prompt.reject("is not implemented");
    model.rewritten[prompts_name] = prompts->text();
  }
}

/// In the older form, which every release reads.
void describe_modules(Transformer& model) {
  const auto entry = [](int index, const char* type) {
    return std::format(
        R"({{"idx": {0}, "name": "{0}", "path": "{1}", "type": "sentence_transformers.models.{2}"}})",
        index, index > 0 ? std::format("{}_{}", index, type) : "", type);
  };
  model.rewritten[modules_name] =
      std::format("[{},\n {}{}]\n", entry(0, "Transformer"), entry(1, "Pooling"),
                  model.normalizes ? ",\n " + entry(2, "Normalize") : "");
  std::string flags;
  for (std::size_t index = 0; index < implemented_modes; ++index)
    flags +=
        std::format(R"(, "{}": {})", modes.at(index).flag, &modes.at(index) == &mode_of(model));
  model.rewritten["1_Pooling/config.json"] =
      std::format("{{\"word_embedding_dimension\": {}{}}}\n", model.width, flags);
  model.rewritten[limits_name] =
      std::format("{{\"max_seq_length\": {}, \"do_lower_case\": false}}\n", model.longest_text);
}

}  // namespace

void read_pooling(const std::optional<Path>& folder, Transformer& model) {
  if (!model.is_decoder()) model.pooling = ops::TokenPooling::Mean;
  if (folder && has_file(*folder, modules_name)) read_modules(*folder, model);
  if (folder) read_options(*folder, model);
  model.settings["model.pooling"] = mode_of(model).name;
  describe_modules(model);
}

}  // namespace snug::config
