// What a model takes from its data.
module;
#include <boost/json.hpp>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.config;

namespace snug::config {
namespace {

template <class Items>
boost::json::array list_of(const Items& items) {
  // NOLINTNEXTLINE(modernize-return-braced-init-list): braces would make a list of two.
  return boost::json::array(items.begin(), items.end());
}

std::vector<std::string> strings_in(const Field& list) {
  std::vector<std::string> strings;
  for (const Field& item : list.items()) strings.push_back(item.string());
  return strings;
}

}  // namespace

std::string to_json(const Schema& schema) {
  return serialize(boost::json::object{{"labels", list_of(schema.labels)},
                                       {"text", list_of(schema.text_columns)},
                                       {"target", schema.target},
                                       {"input", list_of(schema.input.extents())},
                                       {"outputs", schema.outputs}});
}

Schema parse_schema(std::string_view text) {
  const Field root = json::parse(text, {.most = largest_model_file});
  std::vector<Index> extents;
  for (const Field& extent : root["input"].items()) extents.push_back(extent.integer(1));
  if (extents.size() >= Shape::max_rank) root["input"].reject("has too many axes");
  return {strings_in(root["labels"]), strings_in(root["text"]), root["target"].string(),
          Shape(extents), root["outputs"].integer(0)};
}

bool Model::has_new_head() const {
  return has_task(ModelTask::Classify) && !schema.labels.empty() &&
         schema.labels != transformer()->stored_labels;
}

void Model::adopt(Schema given) {
  schema = std::move(given);
  if (auto* model = std::get_if<Sequential>(&family)) {
    if (model->input.rank() == 0) model->input = schema.input;
    if (model->leaves_outputs()) model->layers.back().out = schema.outputs;
  } else if (has_task(ModelTask::Classify) && !schema.labels.empty()) {
    write_labels(std::get<Transformer>(family), schema.labels);
  }
}

}  // namespace snug::config
