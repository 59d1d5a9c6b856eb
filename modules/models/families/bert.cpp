// Transformers' BertConfig and BertForSequenceClassification.
module;
#include <string>
#include <vector>

module snug.models;

import :bert_like;
import :family;

namespace snug::nn {
namespace {

Transformer read(ConfigReader& config) { return read_bert_keys(config, 30'522, 0); }

TensorId classify(Builder& builder, TensorId x) {
  const Transformer& model = builder.model;
  x = builder.linear("pooler.dense", x, model.width, true, builder.normal());
  x = ops::activation(builder.graph, x, kernels::Activation::Tanh);
  return builder.head_linear("classifier", builder.dropout(x, model.head_dropout), model.classes);
}

}  // namespace

Family bert() {
  Family family = bert_like("bert", "Bert", read);
  family.classify = classify;
  family.head = {"bert.pooler.dense", "classifier"};
  family.other_heads = {"cls.", "qa_outputs."};
  return family;
}

}  // namespace snug::nn
