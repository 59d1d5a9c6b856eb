// Transformers' DistilBertConfig and DistilBertForSequenceClassification.
module;
#include <string>
#include <vector>

module snug.models;

import :bert_like;
import :family;

namespace snug::nn {
namespace {

constexpr BlockNames names{
    .projections = {".attention.q_lin", ".attention.k_lin", ".attention.v_lin"},
    .attention_output = ".attention.out_lin",
    .attention_norm = ".sa_layer_norm",
    .expansion = ".ffn.lin1",
    .contraction = ".ffn.lin2",
    .mlp_norm = ".output_layer_norm"};

Transformer read(ConfigReader& config) {
  Transformer model{.norm_epsilon = 1e-12F, .qkv_bias = true, .pooling = ops::TokenPooling::First};
  model.vocabulary = config.size("vocab_size", 30'522);
  model.positions = model.default_sequence = config.size("max_position_embeddings", 512);
  model.width = config.size("dim", 768, {.alias = "hidden_size"});
  model.blocks = config.size("n_layers", 6, {.most = most_blocks, .alias = "num_hidden_layers"});
  config.read_heads(model, "n_heads", "dim", "num_attention_heads");
  model.inner_width = config.size("hidden_dim", 3072);
  model.activation = config.activation("activation", "gelu");
  model.embedding_dropout = model.residual_dropout = config.probability("dropout", 0.1F);
  model.attention_dropout = config.probability("attention_dropout", 0.1F);
  model.head_dropout = config.probability("seq_classif_dropout", 0.2F);
  read_pad_token(config, model, 0);
  config.refuse_if_true("sinusoidal_pos_embds");
  config.ignore({"qa_dropout", "tie_weights_", "tie_word_embeddings"});
  return model;
}

TensorId embed(Builder& builder, TensorId tokens) {
  return embed_with_positions(builder, tokens, /*has_types=*/false);
}

TensorId block(Builder& builder, const std::string& name, TensorId x) {
  return post_norm_block(builder, name, names, x, /*dropout=*/0);
}

TensorId classify(Builder& builder, TensorId x) {
  const Transformer& model = builder.model;
  x = builder.head_linear("pre_classifier", x, model.width);
  x = ops::activation(builder.graph, x, kernels::Activation::Relu);
  return builder.head_linear("classifier", builder.dropout(x, model.head_dropout), model.classes);
}

}  // namespace

Family distilbert() {
  return {.model_type = "distilbert",
          .class_name = "DistilBert",
          .is_decoder = false,
          .read = read,
          .embed = embed,
          .block = block,
          .classify = classify,
          .prefix = "distilbert.",
          .token_table = "embeddings.word_embeddings.weight",
          .blocks = "transformer.layer",
          .head = {"pre_classifier", "classifier"},
          .other_heads = {"vocab_", "qa_outputs."},
          .lora_targets = {"q_lin", "v_lin"}};
}

}  // namespace snug::nn
