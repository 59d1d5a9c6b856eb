// The parts that BERT, its variants and ViT share.
module;
#include <array>
#include <string>

module snug.models:bert_like;

import snug.models;
import :family;

namespace snug::nn {

/// The keys of the blocks that BertConfig and ViTConfig have alike. `dropout` is its default.
Transformer read_block_keys(ConfigReader& config, float dropout);
/// All keys of BertConfig, with those two defaults.
Transformer read_bert_keys(ConfigReader& config, Index vocabulary, Index padding);
/// Reads pad_token_id.
void read_pad_token(ConfigReader& config, Transformer& model, Index otherwise);

/// The modules of a block, after its own name.
struct BlockNames {
  std::array<const char*, 3> projections;  ///< of the queries, the keys and the values
  const char* attention_output;
  const char* attention_norm;
  const char* expansion;
  const char* contraction;
  const char* mlp_norm;
};

/// Each adds a branch of `x` to the residual `stream`.
TensorId add_attention(Builder& builder, const std::string& name, const BlockNames& names,
                       TensorId x, TensorId stream, float dropout);
TensorId add_mlp(Builder& builder, const std::string& name, const BlockNames& names, TensorId x,
                 TensorId stream);
/// Both branches, each with its norm after the sum. `dropout` is for the attention's output.
TensorId post_norm_block(Builder& builder, const std::string& name, const BlockNames& names,
                         TensorId x, float dropout);

/// The sum of the tokens', their types' and their positions' vectors, normalised.
TensorId embed_with_positions(Builder& builder, TensorId ids, bool has_types);

/// A family with BERT's blocks and names.
Family bert_like(const std::string& model_type, std::string class_name,
                 Transformer (*read)(ConfigReader&));

}  // namespace snug::nn
