// The tokenizer classes of Transformers 5: which one a folder gets, and what each one does.
module;
#include <algorithm>
#include <array>
#include <format>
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

/// The first for each class is what messages call it.
constexpr auto class_names =
    std::to_array<std::pair<std::string_view, Class>>({{"TokenizersBackend", Class::Plain},
                                                       {"PythonBackend", Class::Plain},
                                                       {"PreTrainedTokenizer", Class::Plain},
                                                       {"", Class::Plain},
                                                       {"GPT2Tokenizer", Class::Gpt2},
                                                       {"Qwen2Tokenizer", Class::Qwen2},
                                                       {"LlamaTokenizer", Class::Llama},
                                                       {"GemmaTokenizer", Class::Gemma},
                                                       {"BertTokenizer", Class::Bert},
                                                       {"DistilBertTokenizer", Class::Bert},
                                                       {"RobertaTokenizer", Class::Roberta}});

Steps bert_steps(const Config& config) {
  Steps steps{.pre_tokenizers = {SplitWords()}, .decoders = {FromWordPiece()}};
  add_bert_normalizer(steps, config.bert);
  return steps;
}

Steps byte_level_steps(const Config& config) {
  Steps steps;
  if (config.kind == Class::Qwen2) {
    steps.normalizers = {NormalForm{.composed = true}};
    steps.pre_tokenizers = {isolating(qwen2_pattern)};
  }
  add_byte_level(steps, config.add_prefix_space.value_or(false), config.kind != Class::Qwen2);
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
    if (model_type == "bert" || model_type == "distilbert") return Class::Bert;
    if (model_type == "roberta") return Class::Roberta;
    if (model_type == "qwen3") return Class::Qwen2;
    return model_type == "gemma3_text" || model_type == "gemma3" ? Class::Gemma : Class::Plain;
  }
  std::string_view name = tokenizer_class.string();
  if (name.ends_with("Fast")) name.remove_suffix(4);
  for (const auto& [known, kind] : class_names)
    if (known == name) return kind;
  throw InputError(std::format("the tokenizer_class {} is not supported; {}", tokenizer_class.text,
                               take_as_it_is));
}

void refuse_for_class(std::string_view what, Class kind) {
  const auto* const named =
      std::ranges::find(class_names, kind, &std::pair<std::string_view, Class>::second);
  throw InputError(std::format("it is {}, which the tokenizer_class {} is not; {}", what,
                               named->first, take_as_it_is));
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
    case Class::Bert:
      return {{"unk_token", "[UNK]"},
              {"sep_token", "[SEP]"},
              {"pad_token", "[PAD]"},
              {"cls_token", "[CLS]"},
              {"mask_token", "[MASK]"}};
    case Class::Roberta:
      return {{"bos_token", "<s>"},    {"eos_token", "</s>"},  {"unk_token", "<unk>"},
              {"sep_token", "</s>"},   {"pad_token", "<pad>"}, {"cls_token", "<s>"},
              {"mask_token", "<mask>"}};
    default:
      return {};
  }
}

Steps steps_of(const Json& root, const Config& config) {
  if (config.kind == Class::Plain) return read_steps(root);
  if (config.kind == Class::Bert) return bert_steps(config);
  if (config.kind != Class::Llama && config.kind != Class::Gemma) return byte_level_steps(config);
  // Transformers goes on with such a folder, and makes nonsense of its spaces.
  if (is_byte_level(root)) refuse_for_class("byte-level", config.kind);
  return sentencepiece_steps(config);
}

void fix_mistral_regex(Steps& steps) {
  if (steps.pre_tokenizers.empty()) return;
  if (!steps.byte_level || !std::holds_alternative<Split>(steps.pre_tokenizers[0]))
    throw InputError("fix_mistral_regex is supported only for a Split before ByteLevel");
  steps.pre_tokenizers[0] = isolating(mistral_pattern);
}

}  // namespace snug::data::tokenization
