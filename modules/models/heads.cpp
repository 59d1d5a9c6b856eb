// What a model's task makes of its family's names.
module;
#include <algorithm>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

module snug.models;

import :family;

namespace snug::nn {
namespace {

/// With the family's prefix or without it.
bool starts_with(const Family& family, std::string_view name, std::string_view start) {
  for (std::string_view* each : {&name, &start})
    if (each->starts_with(family.prefix)) each->remove_prefix(family.prefix.size());
  return name.starts_with(start);
}

}  // namespace

const std::string& Transformer::model_type() const { return family->model_type; }

bool Transformer::is_decoder() const { return family->is_decoder; }

std::string Transformer::architecture() const {
  if (task == ModelTask::Embed) return family->class_name + "Model";
  return family->class_name + (image ? "ForImageClassification" : "ForSequenceClassification");
}

std::string Transformer::prefix() const { return task == ModelTask::Embed ? "" : family->prefix; }

bool Transformer::is_in_head(std::string_view weight) const {
  return task != ModelTask::Language &&
         std::ranges::any_of(family->head, [&](const std::string& module) {
           return starts_with(*family, weight, module + '.');
         });
}

bool Transformer::gives_logits(std::string_view weight) const {
  return task == ModelTask::Classify && weight.starts_with(family->head.back() + '.');
}

bool Transformer::is_of_other_head(std::string_view tensor) const {
  const auto starts_it = [&](const std::string& start) {
    return starts_with(*family, tensor, start);
  };
  return task != ModelTask::Language &&
         (is_in_head(tensor) || std::ranges::any_of(family->other_heads, starts_it));
}

}  // namespace snug::nn
