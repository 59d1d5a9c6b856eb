module;
#include <optional>
#include <string>
#include <string_view>
#include <vector>

export module snug.models:transformer;

import snug.json;
import snug.ops;
import :layers;
import :lora;

export namespace snug::nn {

/// The key of config.json that is "bytes" for a model whose tokens are bytes.
inline constexpr const char* tokenizer_key = "snug_tokenizer";

struct Family;

/// What a config.json says of a model's graph.
struct Transformer {
  const Family* family = nullptr;
  Index vocabulary = 0;
  Index positions = 0;
  Index width = 0;
  Index blocks = 0;
  Index heads = 0;
  Index key_heads = 0;
  Index head_width = 0;
  Index inner_width = 0;
  kernels::Activation activation{};
  float embedding_dropout = 0;
  float attention_dropout = 0;
  float residual_dropout = 0;
  float norm_epsilon = 0;
  float init_deviation = 0.02F;
  bool scale_attention = true;
  bool tie_head = false;
  bool attention_bias = false;
  bool mlp_bias = false;
  bool fan_in_fan_out = false;     ///< linear weights are [in, out], and not [out, in]
  std::vector<float> frequencies;  ///< of the rotary embedding
  std::optional<Index> padding;    ///< the token whose embedding is not trained
  std::optional<Lora> lora;
  Settings settings;
};

/// Puts the run's `own` keys into a folder's `config`, as Transformers would have them, and reads
/// the result. It refuses an own key that the family does not know.
Transformer read_transformer(json::LazyObject& config, const json::Field& own);

inline Settings settings_of(const Transformer& model) { return model.settings; }

/// The head's input, and the tiles of the table that turns it into logits.
struct Features {
  TensorId x;
  std::vector<TensorId> table;
};

/// From token ids [length]. Its layers are the embedding, each block and the head. With a `cache`
/// of that many positions, each sample is instead the next token of one sequence.
Features transformer(Graph& graph, Mode mode, const Transformer& model, TensorId tokens,
                     std::optional<Index> cache);

/// True for what older files store beside the weights, although it follows from the config.
bool is_derived_buffer(std::string_view name);

}  // namespace snug::nn
