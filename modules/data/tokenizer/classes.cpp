// The tokenizer classes of Transformers 5: which one a folder gets, and what each one does.
module;
#include <algorithm>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tokenizer;

import :characters;
import :config;
import :json;
import :rules;
import :steps;

namespace snug::data::tokenization {
namespace {

constexpr std::string_view qwen2_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N})"
    R"(| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view mistral_pattern =
    R"([^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+)"
    R"(|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*)"
    R"(|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+)";
constexpr std::string_view take_as_it_is =
    R"(with "PreTrainedTokenizerFast", tokenizer.json is taken as it is)";

Steps byte_level_steps(const Config& config) {
  Steps steps;
  if (config.kind == Class::Qwen2) {
    steps.normalizers = {NormalForm{.composed = true}};
    steps.pre_tokenizers = {isolating(qwen2_pattern)};
  }
  add_byte_level(steps, config.add_prefix_space.value_or(false), config.kind == Class::Gpt2);
  steps.decoders = {FromByteLevel()};
  return steps;
}

Steps sentencepiece_steps(const Config& config) {
  Steps steps;
  steps.decoders = {replacing("▁", " "), FromByteFallback()};
  if (config.kind == Class::Gemma) {
    steps.normalizers = {replacing(" ", "▁")};  // which leaves nothing for its Split at spaces
  } else if (config.add_prefix_space.value_or(true)) {
    add_metaspace(steps, "▁", config.legacy ? PrependScheme::Always : PrependScheme::First, false);
    steps.decoders.emplace_back(StripText{" ", 1});
  } else {
    add_metaspace(steps, "▁", PrependScheme::Never, false);
  }
  return steps;
}

bool is_byte_level(const Json& root) {
  return std::ranges::any_of(flatten(root["pre_tokenizer"], "pretokenizers"),
                             [](const Json* step) { return type_of(*step) == "ByteLevel"; });
}

}  // namespace

Class class_for(const Json& tokenizer_class, std::string_view model_type) {
  // For these models, the class that a folder names does not count.
  if (model_type == "qwen2") return Class::Qwen2;
  if (model_type == "mistral" || model_type == "phi3") return Class::Plain;
  if (tokenizer_class.is_null()) {
    if (model_type == "gpt2") return Class::Gpt2;
    if (model_type == "qwen3") return Class::Qwen2;
    return model_type == "gemma3_text" || model_type == "gemma3" ? Class::Gemma : Class::Plain;
  }
  static const std::map<std::string_view, Class> classes{{"", Class::Plain},
                                                         {"TokenizersBackend", Class::Plain},
                                                         {"PythonBackend", Class::Plain},
                                                         {"PreTrainedTokenizer", Class::Plain},
                                                         {"GPT2Tokenizer", Class::Gpt2},
                                                         {"Qwen2Tokenizer", Class::Qwen2},
                                                         {"LlamaTokenizer", Class::Llama},
                                                         {"GemmaTokenizer", Class::Gemma}};
  std::string_view name = tokenizer_class.string();
  if (name.ends_with("Fast")) name.remove_suffix(4);
  if (const auto found = classes.find(name); found != classes.end()) return found->second;
  throw InputError(std::format("the tokenizer_class {} is not supported; {}", tokenizer_class.text,
                               take_as_it_is));
}

std::vector<std::pair<std::string, std::string>> default_tokens(Class kind) {
  const char* const end = "<|endoftext|>";
  switch (kind) {
    case Class::Gpt2:
      return {{"bos_token", end}, {"eos_token", end}, {"unk_token", end}};
    case Class::Qwen2:
      return {{"eos_token", end}, {"unk_token", end}, {"pad_token", end}};
    case Class::Llama:
      return {{"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};
    case Class::Gemma:
      return {{"bos_token", "<bos>"},
              {"eos_token", "<eos>"},
              {"unk_token", "<unk>"},
              {"pad_token", "<pad>"},
              {"mask_token", "<mask>"}};
    default:
      return {};
  }
}

Steps steps_of(const Json& root, const Config& config) {
  if (config.kind == Class::Plain) return read_steps(root);
  if (config.kind == Class::Gpt2 || config.kind == Class::Qwen2) return byte_level_steps(config);
  // Transformers goes on with such a folder, and makes nonsense of its spaces.
  if (is_byte_level(root))
    throw InputError(std::format("it is byte-level, which the tokenizer_class {} is not; {}",
                                 config.kind == Class::Llama ? "LlamaTokenizer" : "GemmaTokenizer",
                                 take_as_it_is));
  return sentencepiece_steps(config);
}

void fix_mistral_regex(Steps& steps) {
  if (steps.pre_tokenizers.empty()) return;
  if (!steps.byte_level || !std::holds_alternative<Split>(steps.pre_tokenizers[0]))
    throw InputError("fix_mistral_regex is supported only for a Split before ByteLevel");
  steps.pre_tokenizers[0] = isolating(mistral_pattern);
}

}  // namespace snug::data::tokenization
