module;
#include <algorithm>
#include <cstddef>
#include <filesystem>
#include <format>
#include <initializer_list>
#include <optional>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.datasets;

import snug.snapshots;
import snug.tables;

namespace snug {
namespace {

using Format = config::Source::Format;
using Labels = std::vector<std::string>;

/// None unless the run's data names its classes.
std::optional<config::Schema> labels_of_data(const config::Run& run, const config::Schema& start) {
  const config::Source& source = run.data.source;
  if (source.paths.empty()) return std::nullopt;
  if (source.format == Format::Images) return config::Schema{picture_labels(run)};
  auto [columns, target, labels] = survey_texts(run, start);
  return config::Schema{std::move(labels), std::move(columns), std::move(target)};
}

/// That of the adapter to start from, or else of the weights, as far as they tell.
config::Schema starting_schema(const config::Model& model) {
  const config::Transformer* transformer = model.transformer();
  for (const auto& file : {transformer ? transformer->adapter.start : std::nullopt, model.weights})
    if (std::error_code absent; file && std::filesystem::exists(*file, absent))
      if (std::optional<config::Schema> schema = learned_schema(*file)) return std::move(*schema);
  return {};
}

/// A head goes on with data of its own classes, even if some are absent. A few of ImageNet's
/// thousand are another task.
bool keeps_classes(const Labels& known, const Labels& found) {
  const auto is_known = [&](const std::string& label) {
    return std::ranges::count(known, label) > 0;
  };
  return 2 * found.size() >= known.size() && std::ranges::all_of(found, is_known);
}

/// Whether rows give every known class by its number.
bool numbers_classes(const Labels& known, const Labels& found) {
  const auto is_numeral = [](const std::string& label) {
    return label.find_first_not_of("-0123456789") == std::string::npos;
  };
  if (found.size() != known.size() || std::ranges::any_of(known, is_numeral)) return false;
  for (std::size_t id = 0; id < found.size(); ++id)
    if (found[id] != std::to_string(id)) return false;
  return true;
}

void settle_classifier(config::Run& run, const config::Schema& start, const Notice& notice) {
  const config::Transformer& model = *run.model.transformer();
  const Labels fixed = run.model.schema.labels;
  std::optional<config::Schema> schema = labels_of_data(run, start);
  if (!schema) {
    run.model.adopt(
        {fixed.empty() ? model.stored_labels : fixed, start.text_columns, start.target});
    return;
  }
  const bool are_named = !fixed.empty() && fixed[0] != "LABEL_0";
  if (!are_named && !fixed.empty() && fixed.size() != schema->labels.size())
    throw InputError(std::format(
        "model.config.num_labels is {}, but the data has {} classes; leave that key out",
        fixed.size(), schema->labels.size()));
  if (are_named)
    schema->labels = fixed;
  else if (keeps_classes(model.stored_labels, schema->labels) ||
           (run.data.source.has_rows() && numbers_classes(model.stored_labels, schema->labels)))
    schema->labels = model.stored_labels;
  run.model.adopt(std::move(*schema));
  if (run.model.has_new_head() && !model.stored_labels.empty())
    notice(std::format("the model's head has {} other classes, so a new one learns these {}",
                       model.stored_labels.size(), model.classes));
}

void settle_sequential(config::Run& run, config::Schema schema) {
  const auto& model = std::get<config::Sequential>(run.model.family);
  const config::Source& source = run.data.source;
  if (model.input.rank() == 0 && schema.input.rank() == 0 && source.format != Format::Csv)
    throw InputError(R"(model.input is required, unless data.format is "csv")");
  if (source.format == Format::Images) {
    if (run.loss != config::Loss::CrossEntropy)
      throw InputError(R"(loss must be "cross_entropy" for folders of pictures)");
    if (schema.labels.empty()) schema.labels = picture_labels(run);
    schema.outputs = std::ssize(schema.labels);
  } else if (source.format == Format::Csv && schema.outputs == 0) {
    const bool has_classes = run.loss == config::Loss::CrossEntropy;
    const data::TableSurvey table =
        data::survey_table(source.paths[0], table_options_of(source), has_classes);
    schema.input = {table.inputs};
    schema.outputs = has_classes ? std::ssize(table.labels) : table.targets;
  }
  if (model.leaves_outputs() && schema.outputs == 0)
    throw InputError(model.layers.back().origin +
                     R"(.out is required, unless data.format is "csv" or "images")");
  run.model.adopt(std::move(schema));
}

}  // namespace

void require_head(const config::Model& model) {
  if (model.weights && model.has_task(config::ModelTask::Classify) &&
      !model.transformer()->adapter.start &&
      (model.has_new_head() || model.transformer()->stored_labels.empty()))
    throw InputError(model.weights->string() +
                     " has no head for these classes, and a random one would give nonsense; train "
                     "it first, as snug tune does");
}

void settle_schema(config::Run& run, const std::optional<std::filesystem::path>& learned,
                   const Notice& notice) {
  const auto* sequential = std::get_if<config::Sequential>(&run.model.family);
  const bool is_open = sequential ? sequential->input.rank() == 0 || sequential->leaves_outputs() ||
                                        run.data.source.format == Format::Images
                                  : run.model.has_task(config::ModelTask::Classify);
  if (!is_open) return;
  config::Schema start = starting_schema(run.model);
  if (auto* model = std::get_if<config::Transformer>(&run.model.family);
      model && !start.labels.empty())
    model->stored_labels = start.labels;
  if (auto schema = learned ? learned_schema(*learned) : std::nullopt)
    run.model.adopt(std::move(*schema));
  else if (sequential)
    settle_sequential(run, std::move(start));
  else
    settle_classifier(run, start, notice);
}

}  // namespace snug
