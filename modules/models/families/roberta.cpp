// Transformers' RobertaConfig and RobertaForSequenceClassification.
module;
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.models;

import :bert_like;
import :family;

namespace snug::nn {
namespace {

Transformer read(ConfigReader& config) {
  Transformer model = read_bert_keys(config, 50'265, 1);
  if (!model.padding) config["pad_token_id"].reject("is null, but the positions count from it");
  model.first_position = *model.padding + 1;
  if (model.positions <= model.first_position)
    config["max_position_embeddings"].reject(
        std::format("must be above {}, where the positions start", model.first_position));
  model.positions = model.default_sequence = model.positions - model.first_position;
  return model;
}

TensorId classify(Builder& builder, TensorId x) {
  const Transformer& model = builder.model;
  x = builder.head_linear("classifier.dense", builder.dropout(x, model.head_dropout), model.width);
  x = ops::activation(builder.graph, x, kernels::Activation::Tanh);
  return builder.head_linear("classifier.out_proj", builder.dropout(x, model.head_dropout),
                             model.classes);
}

}  // namespace

Family roberta() {
  Family family = bert_like("roberta", "Roberta", read);
  family.classify = classify;
  family.head = {"pooler.dense", "classifier.dense", "classifier.out_proj"};
  family.other_heads = {"lm_head.", "qa_outputs.", "classifier."};
  return family;
}

}  // namespace snug::nn
