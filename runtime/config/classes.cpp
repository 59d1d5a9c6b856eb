// What a config.json says of a model's task, and of a classifier's labels.
module;
#include <algorithm>
#include <boost/json.hpp>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.config;

namespace snug::config {
namespace {

using json::LazyObject;

constexpr Index most_classes = 100'000;

bool is_saved_as_classifier(const LazyObject& config) {
  return std::ranges::any_of(config["architectures"].one_or_many(), [](const Field& name) {
    return name.string().ends_with("ForSequenceClassification") ||
           name.string().ends_with("ForImageClassification");
  });
}

/// With the names that Transformers gives where there are none.
std::vector<std::string> labels_in(const LazyObject& names, const Field& count) {
  const Index named = names.size();
  Index classes = named > 0 ? named : 2;
  count.read(classes, 1, most_classes);
  std::vector<std::string> labels(classes);
  for (Index index = 0; index < std::ssize(labels); ++index)
    labels[index] = named == std::ssize(labels) ? names[std::to_string(index)].string()
                                                : std::format("LABEL_{}", index);
  return labels;
}

}  // namespace

std::optional<ModelTask> read_task(const Field& task, const LazyObject& config,
                                   const nn::Transformer& model) {
  if (!task) {
    if (model.image || is_saved_as_classifier(config)) return ModelTask::Classify;
    return model.is_decoder() ? std::optional(ModelTask::Language) : std::nullopt;
  }
  const auto chosen = static_cast<ModelTask>(task.choice({"language", "classify", "embed"}));
  if (model.image ? chosen != ModelTask::Classify
                  : chosen == ModelTask::Language && !model.is_decoder())
    task.reject(std::format(R"(is "{}", but a {} model is for "classify"{})", task.string(),
                            model.model_type(), model.image ? "" : R"( or "embed")"));
  return chosen;
}

std::optional<ModelTask> usual_task(const Path& folder) try {
  const LazyObject config = read_model_file(folder, "config.json").value_or(LazyObject());
  LazyObject family;  // alone, since the run may yet override other keys
  family.set("model_type", config["model_type"].value());
  const Field absent = json::parse("{}")["task"];
  return read_task(absent, config, nn::read_transformer(family, absent));
} catch (const InputError&) {
  return ModelTask::Language;  // reading the run then says what is wrong
}

std::vector<std::string> read_classes(const LazyObject& stored, const LazyObject& config,
                                      const Field& own, Transformer& model) {
  const Field problem = stored["problem_type"];
  if (is_saved_as_classifier(stored) && (!problem || problem.is("single_label_classification")))
    model.stored_labels = labels_in(stored.object("id2label"), stored["num_labels"]);
  if (model.stored_labels.size() < 2) model.stored_labels.clear();  // one output is a regression
  if (own["problem_type"]) config["problem_type"].choice({"single_label_classification"});
  if (!model.stored_labels.empty()) model.classes = std::ssize(model.stored_labels);
  if (!own["id2label"] && !own["num_labels"]) return {};
  return labels_in(own["id2label"] ? config.object("id2label") : LazyObject(), own["num_labels"]);
}

void write_labels(Transformer& model, const std::vector<std::string>& labels) {
  model.classes = std::ssize(labels);
  boost::json::object names;
  boost::json::object ids;
  for (Index id = 0; id < model.classes; ++id) {
    names[std::to_string(id)] = labels[id];
    ids[labels[id]] = id;
  }
  LazyObject config(model.rewritten.at("config.json"));
  config.set("id2label", names);
  config.set("label2id", ids);
  for (const char* key : {"num_labels", "_num_labels"}) config.erase(key);
  model.rewritten["config.json"] = config.text();
}

}  // namespace snug::config
