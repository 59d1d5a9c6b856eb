module;
#include <cstdint>
#include <memory>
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

/// What may differ from one block to the next.
struct BlockAttention {
  Index window = kernels::no_window;
  std::shared_ptr<const ops::Rotation> rotation;  ///< null for none
};

/// What a model gives: the next token at each position, one class, or one vector.
enum class ModelTask : std::uint8_t { Language, Classify, Embed };

/// One of a ResNet's residual blocks.
struct ResidualBlock {
  Index stage;
  Index place;  ///< in its stage
  Index channels;
  Index stride;
};

/// What a config.json says of a model's graph. Convolutional networks that Transformers has are
/// described by it too.
struct Transformer {
  const Family* family = nullptr;
  ModelTask task = ModelTask::Language;
  Index vocabulary = 0;
  Index positions = 0;
  Index default_sequence = 0;  ///< for data that has no length of its own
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
  float attention_scale = 1;
  float norm_offset = 0;  ///< is added to the weights of RMS norms
  std::optional<float> logit_cap;
  bool tie_head = false;
  bool qkv_bias = false;
  bool output_bias = false;
  bool mlp_bias = false;
  bool head_norms = false;                ///< each head of the queries and the keys is normalised
  bool fan_in_fan_out = false;            ///< linear weights are [in, out], and not [out, in]
  std::vector<BlockAttention> attention;  ///< one for each block
  std::optional<Index> padding;           ///< the token whose embedding is not trained
  bool zero_padding = false;              ///< that embedding starts as zeros
  Index token_types = 1;                  ///< see ops::split_ids
  Index first_position = 0;               ///< the row of the position table for a text's start

  // Of a model that reads images.
  std::optional<Shape> image;  ///< [channels, height, width], which a ResNet may depart from
  Layer::Pair patch{};
  std::vector<ResidualBlock> residual_blocks;
  bool has_bottlenecks = false;
  bool strides_early = false;  ///< in a bottleneck's first convolution, and not its second
  bool freezes_statistics = false;

  // Of a classifier or an embedding model.
  Index classes = 2;
  float head_dropout = 0;
  ops::TokenPooling pooling = ops::TokenPooling::Last;
  bool normalizes = false;  ///< its embeddings

  std::optional<Lora> lora;
  Settings settings;

  const std::string& model_type() const;
  bool is_decoder() const;
  /// Its class in Transformers.
  std::string architecture() const;
  /// Of the names of all weights but the head's. An embedding model has none.
  std::string prefix() const;
  /// Whether a pretrained model may lack the weight, which then starts from the seed.
  bool is_in_head(std::string_view weight) const;
  /// Whether it belongs to a classifier's last layer.
  bool gives_logits(std::string_view weight) const;
  /// Whether a file's tensor belongs to a head that is for another task.
  bool is_of_other_head(std::string_view tensor) const;

  /// A cache was given `held` tokens, of which the first `shared` also start a text of `length`.
  /// Returns how many of them need not be computed again, which is `shared` or none.
  Index reusable_tokens(Index held, Index shared, Index length) const;
};

/// Puts the run's `own` keys into a folder's `config`, as Transformers would have them, and reads
/// the result. It refuses an own key that the family does not know.
Transformer read_transformer(json::LazyObject& config, const json::Field& own);

inline Settings settings_of(const Transformer& model) { return model.settings; }

/// A language model's head's input, and the tiles of the table that turns it into logits. For
/// another task, x is the output.
struct Features {
  TensorId x;
  std::vector<TensorId> table;
  std::optional<float> logit_cap;
};

/// From token ids [length], or an image. Its layers are the embedding, each block and the head.
/// With a `cache` of that many positions, each sample is instead the next token of one sequence.
Features transformer(Graph& graph, Mode mode, const Transformer& model, TensorId input,
                     std::optional<Index> cache);

/// True for what older files store beside the weights, although it follows from the config.
bool is_derived_buffer(std::string_view name);

}  // namespace snug::nn
