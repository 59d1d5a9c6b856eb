module;
#include <algorithm>
#include <boost/json.hpp>
#include <cmath>
#include <cstddef>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tables;

namespace snug::data {
namespace {

namespace json = boost::json;

constexpr int plain_version = 2;  // of a table with no categories and no flags
constexpr int format_version = 3;
constexpr const char* damaged = "are damaged";
constexpr const char* misfit = "do not fit this model and loss";

std::span<float> floats_of(const TensorView& view) {
  return {view.floats(), static_cast<std::size_t>(view.elements())};
}

/// Calls `on_number` with the place of each input that is a number and whether a flag follows it,
/// and `on_indicator` with that of each category and flag.
void for_each_input(const std::vector<InputColumn>& columns, const auto& on_number,
                    const auto& on_indicator) {
  for (std::size_t at = 0; const InputColumn& column : columns) {
    const std::size_t end = at + column.width();
    if (column.is_numeric()) on_number(at++, column.has_flag);
    while (at < end) on_indicator(at++);
  }
}

class Prepared final : public Dataset {
 public:
  Prepared(DatasetPtr raw, Preparation preparation)
      : raw_(std::move(raw)), preparation_(std::move(preparation)) {}

  Index size() const override { return raw_->size(); }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    raw_->read(index, input, target);
    const std::span values = floats_of(input);
    const std::vector<float>& fill = preparation_.schema.fill;
    for_each_input(
        preparation_.schema.columns,
        [&](std::size_t at, bool has_flag) {
          if (has_flag && values[at + 1] != 0) values[at] = fill[at];
        },
        [&](std::size_t at) {
          if (fill[at] == 0) values[at] = 0;
        });
    preparation_.scaling.apply(values);
    if (target.data != nullptr && !preparation_.target_scaling.empty())
      preparation_.target_scaling.apply(floats_of(target));
  }

 private:
  DatasetPtr raw_;
  Preparation preparation_;
};

template <class Number>
bool are_floats(const std::vector<Number>& numbers) {
  return std::ranges::all_of(
      numbers, [](Number number) { return std::abs(number) <= std::numeric_limits<float>::max(); });
}

template <class Item>
bool fits(const std::vector<Item>& list, Index count) {
  return list.empty() || std::ssize(list) == count;
}

bool fits(const Scaling& scaling, Index count) {
  return fits(scaling.mean, count) && scaling.factor.size() == scaling.mean.size();
}

bool fits(const TableSchema& schema, Index inputs) {
  if (schema.columns.empty()) return fits(schema.inputs, inputs);
  std::size_t width = 0;
  for (const InputColumn& column : schema.columns) width += column.width();
  return std::cmp_equal(width, inputs) && schema.fill.size() == width &&
         fits(schema.inputs, std::ssize(schema.columns));
}

}  // namespace

void Scaling::apply(std::span<float> values) const {
  for (; !empty() && !values.empty(); values = values.subspan(mean.size()))
    for (std::size_t i = 0; i < mean.size(); ++i) values[i] = (values[i] - mean[i]) * factor[i];
}

void Scaling::undo(std::span<float> values) const {
  for (; !empty() && !values.empty(); values = values.subspan(mean.size()))
    for (std::size_t i = 0; i < mean.size(); ++i) values[i] = values[i] / factor[i] + mean[i];
}

Scaling Scaling::uncentred() const {
  Scaling result{std::vector<float>(mean.size())};
  for (std::size_t i = 0; i < mean.size(); ++i)
    result.factor.push_back(1 / std::hypot(mean[i], 1 / factor[i]));
  return result;
}

Scaling standardization(const Dataset& dataset, const SampleFormat& format,
                        TensorView Sample::* part) {
  const Sample sample(format);
  const std::span values = floats_of(sample.*part);

  // Welford's method, which a large mean does not upset.
  std::vector<double> mean(values.size());
  std::vector<double> squares(values.size());
  for (Index row = 0; row < dataset.size(); ++row) {
    dataset.read(row, sample.input, sample.target);
    const auto count = static_cast<double>(row + 1);
    for (std::size_t i = 0; i < values.size(); ++i) {
      const double gap = values[i] - mean[i];
      squares[i] += gap * gap * (1 - 1 / count);
      mean[i] += gap / count;
    }
  }

  Scaling scaling;
  for (std::size_t i = 0; i < values.size(); ++i) {
    const double deviation = std::sqrt(squares[i] / static_cast<double>(dataset.size()));
    const bool varies = deviation >= std::numeric_limits<float>::min();
    scaling.mean.push_back(static_cast<float>(mean[i]));
    scaling.factor.push_back(varies ? static_cast<float>(1 / deviation) : 1);
  }
  return scaling;
}

DatasetPtr scaled(DatasetPtr dataset, Scaling inputs, Scaling targets) {
  return prepared(std::move(dataset), {{}, std::move(inputs), std::move(targets)});
}

DatasetPtr prepared(DatasetPtr dataset, const Preparation& preparation) {
  const auto& [schema, scaling, target_scaling] = preparation;
  if (schema.columns.empty() && scaling.empty() && target_scaling.empty()) return dataset;
  return std::make_shared<Prepared>(std::move(dataset), preparation);
}

void Preparation::learn_inputs(const DatasetPtr& training, const SampleFormat& format,
                               bool standardizes) {
  std::vector<float>& fill = schema.fill;
  if (!schema.columns.empty()) fill = standardization(*training, format).mean;
  // The missing numbers went into that mean as zeros, and their flag's mean is their share.
  for_each_input(
      schema.columns,
      [&](std::size_t at, bool has_flag) {
        if (has_flag && fill[at + 1] < 1) fill[at] /= 1 - fill[at + 1];
      },
      [](std::size_t) {});
  if (!standardizes) return;
  scaling = standardization(*prepared(training, *this), format);
  if (schema.columns.empty()) fill = scaling.mean;
  // Scaling would make a rare category a large input.
  for_each_input(
      schema.columns, [](std::size_t, bool) {},
      [&](std::size_t at) {
        scaling.mean[at] = 0;
        scaling.factor[at] = 1;
      });
}

Scaling Preparation::from_origin() const {
  Scaling shift{.factor = std::vector<float>(schema.origin.size(), 1)};
  for (const double origin : schema.origin) shift.mean.push_back(static_cast<float>(origin));
  return shift;
}

std::string to_json(const Preparation& preparation) {
  const auto& [schema, scaling, target_scaling] = preparation;
  json::object fields{{"version", schema.columns.empty() ? plain_version : format_version},
                      {"inputs", json::value_from(schema.inputs)},
                      {"targets", json::value_from(schema.targets)},
                      {"labels", json::value_from(schema.labels)},
                      {"origin", json::value_from(schema.origin)},
                      {"mean", json::value_from(scaling.mean)},
                      {"factor", json::value_from(scaling.factor)},
                      {"target_mean", json::value_from(target_scaling.mean)},
                      {"target_factor", json::value_from(target_scaling.factor)},
                      {"has_unnamed", schema.has_unnamed}};
  if (schema.columns.empty()) return json::serialize(fields);
  json::array columns;
  for (const auto& [categories, has_flag] : schema.columns)
    columns.emplace_back(
        json::object{{"categories", json::value_from(categories)}, {"flag", has_flag}});
  fields["columns"] = std::move(columns);
  fields["fill"] = json::value_from(schema.fill);
  return json::serialize(fields);
}

Preparation parse_preparation(std::string_view text, const SampleFormat& format) {
  const Index inputs = format.input.shape.elements();
  const Index classes = format.target.ids > 0 ? format.target.ids : 2;
  const Index targets = format.target.shape.elements();
  // Each input or target has a few values. The rest is room for what a newer Snug may add.
  const Index most_values =
      checked_add(checked_multiply(checked_add(inputs, targets), 16), classes + 1000);
  if (format.input.ids > 0) throw InputError(misfit);
  try {
    require_json_values(TextReader(text), most_values);
  } catch (const JsonError&) {
    throw InputError(damaged);
  } catch (const InputError&) {
    throw InputError(misfit);
  }

  Preparation result;
  auto& [schema, scaling, target_scaling] = result;
  try {
    json::parse_options options;
    options.numbers = json::number_precision::precise;
    const json::value fields = json::parse(text, {}, options);
    const int version = json::value_to<int>(fields.at("version"));
    if (version > format_version) throw InputError("come from a newer Snug");
    const auto read = [&]<class List>(const char* key, List& list) {
      list = json::value_to<List>(fields.at(key));
    };
    read("inputs", schema.inputs);
    read("targets", schema.targets);
    read("labels", schema.labels);
    read("origin", schema.origin);
    read("mean", scaling.mean);
    read("factor", scaling.factor);
    if (version >= 2) {
      read("target_mean", target_scaling.mean);
      read("target_factor", target_scaling.factor);
      read("has_unnamed", schema.has_unnamed);
    }
    schema.fill = scaling.mean;
    if (version >= 3) {
      read("fill", schema.fill);
      for (const json::value& column : fields.at("columns").as_array())
        schema.columns.push_back({json::value_to<std::vector<std::string>>(column.at("categories")),
                                  column.at("flag").as_bool()});
    }
  } catch (const boost::system::system_error&) {
    throw InputError(damaged);
  }
  if (!are_floats(schema.origin) || !are_floats(scaling.mean) || !are_floats(scaling.factor) ||
      !are_floats(target_scaling.mean) || !are_floats(target_scaling.factor) ||
      !are_floats(schema.fill))
    throw InputError(damaged);
  if (!fits(schema, inputs) || !fits(schema.fill, inputs) || !fits(scaling, inputs) ||
      !fits(schema.origin, inputs) || !fits(target_scaling, format.target.ids > 0 ? 0 : targets) ||
      std::ssize(schema.labels) > classes)
    throw InputError(misfit);
  return result;
}

}  // namespace snug::data
