// A language model, as a model folder describes it.
module;
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

export module snug.config:transformer;

import snug.core;

export namespace snug::config {

using Path = std::filesystem::path;

enum class Activation : std::uint8_t { Relu, Gelu, GeluTanh, Silu, Tanh, Sigmoid };

struct Lora {
  Index rank = 8;
  double alpha = 8;
  std::vector<std::string> targets;
  std::optional<Path> base;  ///< the model folder, unless the run departs from it

  float scale() const { return static_cast<float>(alpha / static_cast<double>(rank)); }
};

/// What Transformers' GPT2Config or LlamaConfig says, and where the model's other files are.
struct Transformer {
  enum class Family : std::uint8_t { Gpt2, Llama };

  Family family = Family::Gpt2;
  Index vocabulary = 0;
  Index positions = 0;
  Index width = 0;
  Index blocks = 0;
  Index heads = 0;
  Index key_heads = 0;
  Index head_width = 0;
  Index inner_width = 0;
  Activation activation = Activation::GeluTanh;
  float embedding_dropout = 0;
  float attention_dropout = 0;
  float residual_dropout = 0;
  float norm_epsilon = 0;
  float init_deviation = 0.02F;
  bool scale_attention = true;
  bool tie_head = true;
  bool attention_bias = true;
  bool mlp_bias = true;
  std::vector<float> frequencies;  ///< of the rotary embedding
  std::optional<Index> padding;    ///< the token whose embedding is not trained
  std::optional<Index> first_token;
  std::vector<Index> end_tokens;
  bool own_end_tokens = false;  ///< the run gave them, so they replace the tokenizer's too

  /// The whole text of each file that the output folder gets in place of a copy, by its name.
  std::map<std::string, std::string> rewritten;
  std::optional<Path> folder;
  std::optional<Path> tokenizer;  ///< none takes bytes as tokens
  std::optional<Lora> lora;
};

// These amend `rewritten` with what only the tokenizer and the data can tell.

/// Makes Transformers stop generating at the token too.
void add_end_token(Transformer& model, Index token);
/// Names the tokenizer's eos_token, or none.
void set_eos_token(Transformer& model, const std::optional<std::string>& text);
/// Leaves out that the tokens are bytes.
void omit_bytes_mark(Transformer& model);

/// PEFT's adapter_config.json, for a model that has LoRA.
std::string adapter_config(const Transformer& model);

}  // namespace snug::config
