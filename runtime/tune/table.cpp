// An MLP for a table. docs/reference/tune.md has the reasons for the choices.
module;
#include <boost/json.hpp>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

module snug.tune;

import snug.datasets;
import snug.json;
import snug.tables;
import :choices;
import :draft;
import :recipe;

namespace snug {
namespace {

/// As a run file has them, with commas between.
std::string listed(const std::vector<data::ColumnRef>& columns) {
  std::string list;
  for (const data::ColumnRef& column : columns) {
    if (!list.empty()) list += ", ";
    list += std::visit([](const auto& each) { return boost::json::serialize(each); }, column);
  }
  return list;
}

/// The run, before the table has told the model's sizes.
config::Run without_model(const Draft& draft) {
  return provisional(
      draft,
      {R"(model={"type": "sequential", "input": [1], "layers": [{"type": "linear", "out": 1}]})"});
}

void choose_ignored(Draft& draft, const Notice& notice) {
  const config::Source source = without_model(draft).data.source;
  const std::string ids = listed(data::id_columns(source.paths[0], table_options_of(source)));
  if (ids.empty()) return;
  notice(draft.is_given("data.ignore")
             ? "warning: data.ignore keeps what looks like ids or free text: " + ids
             : "leaving out what looks like ids or free text, through data.ignore: " + ids);
  draft.set_default("data.ignore", '[' + ids + ']');
}

/// Returns the number of rows.
Index choose_model(Draft& draft) {
  const config::Run run = without_model(draft);
  const config::Source& source = run.data.source;
  std::optional<bool> has_classes;
  if (draft.is_given("loss")) has_classes = run.loss == config::Loss::CrossEntropy;
  const data::TableSurvey table =
      data::survey_table(source.paths[0], table_options_of(source), has_classes);
  const Index classes = std::ssize(table.labels);
  if (classes == 1 || (!has_classes && classes > 10 && 2 * classes > table.rows))
    throw InputError(std::format(
        "{}: the target {} has {} in {} rows, so there are no classes to learn",
        source.paths[0].string(), listed(source.columns.targets),
        classes == 1 ? "the same value" : std::format("{} different values", classes), table.rows));
  draft.set_default("loss", classes > 0 ? R"("cross_entropy")" : R"("mse")");
  draft.set_default("model.input", std::format("[{}]", table.inputs));
  const char* const hidden =
      R"({"type": "linear", "out": 128}, {"type": "silu"}, {"type": "dropout", "p": 0.1})";
  draft.set_default("model.layers", std::format(R"([{0}, {0}, {{"type": "linear", "out": {1}}}])",
                                                hidden, classes > 0 ? classes : table.targets));
  return table.rows;
}

Index batch_for(Index samples) {
  if (samples < 5000) return 32;
  return samples < 100'000 ? 128 : 256;
}

class Mlp final : public Recipe {
 public:
  std::vector<std::string> settings(const TuneOptions& options) const override {
    const json::Field keys = json::parse("{}", {.overrides = options.overrides})["data"];
    if (std::filesystem::is_directory(options.data) ||
        options.data.extension().native().starts_with(".json"))
      throw InputError(
          std::format("mlp learns from one CSV file, which {} is not", options.data.string()));
    if (!options.target && !keys["target"] && !resumes_file(options)) {
      data::TableOptions table;
      if (keys["encoding"]) table.encoding = keys["encoding"].string();
      const std::vector<std::string> names = data::column_names(options.data, table);
      throw InputError(std::format("--target must name the column to predict; {} has {}",
                                   options.data.string(), listed({names.begin(), names.end()})));
    }
    return {"model.type=sequential", "data.format=csv"};
  }

  Inspection complete(Draft& draft, const Notice& notice) const override {
    choose_ignored(draft, notice);
    Inspection data{.form = "csv", .samples = choose_model(draft)};
    choose_held_out(draft, data, 0.2, 10'000);
    choose_length(draft, data.samples,
                  {.batch = batch_for(data.samples),
                   .updates = 20'000,
                   .most_epochs = 100,
                   .most_between_validations = 1000,
                   .patience = 20});
    choose_optimizer(draft, 2e-3);
    return data;
  }

  void describe(const config::Run& run, TunePreview& preview) const override {
    preview.task = std::format("to predict {} as {}", listed(run.data.source.columns.targets),
                               run.loss == config::Loss::Mse ? "a quantity" : "a class");
    preview.try_it = predict_command(run, shell_word(run.data.source.paths[0].native()));
  }
};

}  // namespace

std::unique_ptr<Recipe> table_recipe() { return std::make_unique<Mlp>(); }

}  // namespace snug
