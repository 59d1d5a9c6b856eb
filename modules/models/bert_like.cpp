module;
#include <array>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.models;

import :bert_like;
import :family;

namespace snug::nn {
namespace {

constexpr BlockNames bert_names{
    .projections = {".attention.self.query", ".attention.self.key", ".attention.self.value"},
    .attention_output = ".attention.output.dense",
    .attention_norm = ".attention.output.LayerNorm",
    .expansion = ".intermediate.dense",
    .contraction = ".output.dense",
    .mlp_norm = ".output.LayerNorm"};

TensorId embed(Builder& builder, TensorId ids) {
  return embed_with_positions(builder, ids, /*has_types=*/true);
}

TensorId block(Builder& builder, const std::string& name, TensorId x) {
  return post_norm_block(builder, name, bert_names, x, builder.model.residual_dropout);
}

void add_unused_pooler(Builder& builder) {
  const Index width = builder.model.width;
  for (const TensorId id :
       {builder.parameter("pooler.dense.weight", {width, width}, builder.normal()),
        builder.parameter("pooler.dense.bias", {width}, {})})
    builder.graph.tensor(id).trainable = false;
}

}  // namespace

Transformer read_block_keys(ConfigReader& config, float dropout) {
  Transformer model{.qkv_bias = true, .pooling = ops::TokenPooling::First};
  model.width = config.size("hidden_size", 768);
  model.blocks = config.size("num_hidden_layers", 12, {.most = most_blocks});
  config.read_heads(model, "num_attention_heads", "hidden_size");
  model.inner_width = config.size("intermediate_size", 3072);
  model.activation = config.activation("hidden_act", "gelu");
  model.embedding_dropout = model.residual_dropout =
      config.probability("hidden_dropout_prob", dropout);
  model.attention_dropout = config.probability("attention_probs_dropout_prob", dropout);
  model.norm_epsilon = config.epsilon("layer_norm_eps", 1e-12F);
  return model;
}

Transformer read_bert_keys(ConfigReader& config, Index vocabulary, Index padding) {
  Transformer model = read_block_keys(config, 0.1F);
  model.vocabulary = config.size("vocab_size", vocabulary);
  model.positions = model.default_sequence = config.size("max_position_embeddings", 512);
  model.token_types = config.size("type_vocab_size", 2, {.most = INT32_MAX / most_width});
  model.head_dropout = config.probability("classifier_dropout", model.residual_dropout);
  read_pad_token(config, model, padding);
  if (const json::Field kind = config["position_embedding_type"]) kind.choice({"absolute"});
  config.refuse_if_true("is_decoder");
  config.refuse_if_true("add_cross_attention");
  config.ignore({"tie_word_embeddings"});
  return model;
}

void read_pad_token(ConfigReader& config, Transformer& model, Index otherwise) {
  constexpr const char* key = "pad_token_id";
  if (!config.has(key)) model.padding = otherwise;
  config[key].read(model.padding, 0, model.vocabulary - 1);
  config.record(key, model.padding.value_or(-1));
  model.zero_padding = true;
}

TensorId add_attention(Builder& builder, const std::string& name, const BlockNames& names,
                       TensorId x, TensorId stream, float dropout) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  std::vector<TensorId> qkv;
  qkv.reserve(names.projections.size());
  for (const char* leaf : names.projections)
    qkv.push_back(builder.linear(name + leaf, x, model.width, model.qkv_bias, builder.normal()));
  graph.site().scope = name + ".attention";
  x = builder.needed_tokens(builder.attention(name + ".attention", ops::concat(graph, qkv, 1)));
  stream = builder.needed_tokens(stream);
  x = builder.linear(name + names.attention_output, x, model.width, true, builder.normal());
  return ops::add(graph, builder.dropout(x, dropout), stream);
}

TensorId add_mlp(Builder& builder, const std::string& name, const BlockNames& names, TensorId x,
                 TensorId stream) {
  const Transformer& model = builder.model;
  x = builder.linear(name + names.expansion, x, model.inner_width, true, builder.normal());
  x = ops::activation(builder.graph, x, model.activation);
  x = builder.linear(name + names.contraction, x, model.width, true, builder.normal());
  return ops::add(builder.graph, builder.dropout(x, model.residual_dropout), stream);
}

TensorId post_norm_block(Builder& builder, const std::string& name, const BlockNames& names,
                         TensorId x, float dropout) {
  x = add_attention(builder, name, names, x, x, dropout);
  x = layer_norm(builder, name + names.attention_norm, x);
  return layer_norm(builder, name + names.mlp_norm, add_mlp(builder, name, names, x, x));
}

TensorId embed_with_positions(Builder& builder, TensorId ids, bool has_types) {
  Graph& graph = builder.graph;
  const Transformer& model = builder.model;
  const auto table = [&](const char* name, Index rows) {
    return builder.parameter(name, {rows, model.width}, builder.normal());
  };
  const auto [tokens, types] =
      has_types ? ops::split_ids(graph, ids, model.vocabulary) : ops::TypedTokens{ids};
  TensorId x = ops::embedding(graph, tokens, builder.token_table(), model.padding);
  if (has_types) {
    const std::array tiles{table("embeddings.token_type_embeddings.weight", model.token_types)};
    x = ops::add(graph, x, ops::embedding(graph, types, tiles));
  }
  const TensorId positions =
      table("embeddings.position_embeddings.weight", model.first_position + model.positions);
  x = ops::add_positions(graph, x, positions, builder.samples(), model.first_position);
  return builder.dropout(layer_norm(builder, "embeddings.LayerNorm", x), model.embedding_dropout);
}

Family bert_like(const std::string& model_type, std::string class_name,
                 Transformer (*read)(ConfigReader&)) {
  return {.model_type = model_type,
          .class_name = std::move(class_name),
          .is_decoder = false,
          .read = read,
          .embed = embed,
          .block = block,
          .add_unused = add_unused_pooler,
          .prefix = model_type + '.',
          .token_table = "embeddings.word_embeddings.weight",
          .blocks = "encoder.layer",
          .derived_buffers = {"embeddings.position_ids", "embeddings.token_type_ids"},
          .lora_targets = {"query", "value"}};
}

}  // namespace snug::nn
