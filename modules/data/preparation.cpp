module;
#include <algorithm>
#include <array>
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
#include <xtensor/containers/xadapt.hpp>
#include <xtensor/containers/xtensor.hpp>
#include <xtensor/core/xnoalias.hpp>

module snug.data;

import :json_size;

namespace snug::data {
namespace {

namespace json = boost::json;

class Scaled final : public Dataset {
 public:
  Scaled(DatasetPtr raw, Scaling scaling) : raw_(std::move(raw)), scaling_(std::move(scaling)) {}

  Index size() const override { return raw_->size(); }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    raw_->read(index, input, target);
    const std::array shape{scaling_.mean.size()};
    auto x = xt::adapt(input.floats(), shape[0], xt::no_ownership(), shape);
    xt::noalias(x) = (x - xt::adapt(scaling_.mean, shape)) * xt::adapt(scaling_.factor, shape);
  }

 private:
  DatasetPtr raw_;
  Scaling scaling_;
};

bool has_more_than(std::string_view text, Index values) try {
  return has_more_values(TextReader(text), values);
} catch (const InputError&) {
  throw InputError("are damaged");
}

template <class Number>
bool are_floats(const std::vector<Number>& numbers) {
  return std::ranges::all_of(
      numbers, [](Number number) { return std::abs(number) <= std::numeric_limits<float>::max(); });
}

}  // namespace

Scaling standardization(const Dataset& dataset, const SampleFormat& format) {
  const std::array shape{static_cast<std::size_t>(format.input.shape.elements())};
  xt::xtensor<float, 1> x(shape);
  std::vector<float> target(format.target.shape.elements());
  const auto view = [](float* data, const Field& field) {
    return TensorView{reinterpret_cast<std::byte*>(data), field.shape, field.dtype()};
  };

  // Welford's method, which a large mean does not upset.
  xt::xtensor<double, 1> mean(shape, 0);
  xt::xtensor<double, 1> squares(shape, 0);
  for (Index row = 0; row < dataset.size(); ++row) {
    dataset.read(row, view(x.data(), format.input), view(target.data(), format.target));
    const auto count = static_cast<double>(row + 1);
    const auto gap = xt::cast<double>(x) - mean;
    xt::noalias(squares) += gap * gap * (1 - 1 / count);
    xt::noalias(mean) += gap / count;
  }

  Scaling scaling;
  for (std::size_t i = 0; i < shape[0]; ++i) {
    const double deviation = std::sqrt(squares(i) / static_cast<double>(dataset.size()));
    const bool varies = deviation >= std::numeric_limits<float>::min();
    scaling.mean.push_back(static_cast<float>(mean(i)));
    scaling.factor.push_back(varies ? static_cast<float>(1 / deviation) : 1);
  }
  return scaling;
}

DatasetPtr scaled(DatasetPtr dataset, Scaling scaling) {
  if (scaling.mean.empty()) return dataset;
  return std::make_shared<Scaled>(std::move(dataset), std::move(scaling));
}

std::string to_json(const Preparation& preparation) {
  const auto& [schema, scaling] = preparation;
  return json::serialize(json::object{{"version", 1},
                                      {"inputs", json::value_from(schema.inputs)},
                                      {"targets", json::value_from(schema.targets)},
                                      {"labels", json::value_from(schema.labels)},
                                      {"origin", json::value_from(schema.origin)},
                                      {"mean", json::value_from(scaling.mean)},
                                      {"factor", json::value_from(scaling.factor)}});
}

Preparation parse_preparation(std::string_view text, const SampleFormat& format) {
  const Index inputs = format.input.shape.elements();
  const Index classes = format.target.ids > 0 ? format.target.ids : 2;
  // Four lists describe the inputs. The rest is room for what a newer Snug may add.
  const Index most_values =
      checked_add(checked_multiply(inputs, 8), format.target.shape.elements() + classes + 1000);
  if (format.input.ids > 0 || has_more_than(text, most_values))
    throw InputError("do not fit this model and loss");

  Preparation result;
  auto& [schema, scaling] = result;
  try {
    json::parse_options options;
    options.numbers = json::number_precision::precise;
    const json::value fields = json::parse(text, {}, options);
    if (fields.at("version") != 1) throw InputError("come from a newer Snug");
    const auto read = [&]<class List>(const char* key, List& list) {
      list = json::value_to<List>(fields.at(key));
    };
    read("inputs", schema.inputs);
    read("targets", schema.targets);
    read("labels", schema.labels);
    read("origin", schema.origin);
    read("mean", scaling.mean);
    read("factor", scaling.factor);
  } catch (const boost::system::system_error&) {
    throw InputError("are damaged");
  }
  if (!are_floats(schema.origin) || !are_floats(scaling.mean) || !are_floats(scaling.factor))
    throw InputError("are damaged");
  const auto fits = [](const auto& list, Index count) {
    return list.empty() || std::ssize(list) == count;
  };
  if (!fits(schema.inputs, inputs) || !fits(scaling.mean, inputs) || !fits(schema.origin, inputs) ||
      scaling.factor.size() != scaling.mean.size() || std::ssize(schema.labels) > classes)
    throw InputError("do not fit this model and loss");
  return result;
}

}  // namespace snug::data
