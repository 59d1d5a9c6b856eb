module;
#include <boost/json/value.hpp>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

module snug.embed;

import snug.json;
import snug.models;
import :model_reader;

namespace snug {
namespace {

/// The run file's reader checks the values, so that both accept and refuse the same.
Layer checked(json::Value keys) {
  return Layer(Layer::BuiltIn{nn::read_layer(json::Field(std::move(keys), "layer"))});
}

Layer of_type(const char* type, boost::json::object keys = {}) {
  keys["type"] = type;
  return checked(std::move(keys));
}

Layer pooling(const char* type, Index kernel, const layers::PoolingOptions& options) {
  return of_type(type, {{"kernel", kernel},
                        {"stride", options.stride.value_or(kernel)},
                        {"padding", options.padding}});
}

}  // namespace

Layer Layer::from_json(std::string_view json) { return checked(json::parse_value(json)); }

Layer::Layer(BuiltIn built_in) {
  built_in.origin = "model";
  built_in_ = std::make_shared<BuiltIn>(std::move(built_in));
}

namespace layers {

Layer linear(Index out, bool bias) { return of_type("linear", {{"out", out}, {"bias", bias}}); }

Layer conv2d(Index out, Index kernel, const Conv2dOptions& options) {
  return of_type("conv2d", {{"out", out},
                            {"kernel", kernel},
                            {"stride", options.stride},
                            {"padding", options.padding},
                            {"groups", options.groups},
                            {"bias", options.bias}});
}

Layer relu() { return of_type("relu"); }
Layer gelu() { return of_type("gelu"); }
Layer silu() { return of_type("silu"); }
Layer tanh() { return of_type("tanh"); }
Layer sigmoid() { return of_type("sigmoid"); }
Layer flatten() { return of_type("flatten"); }
Layer layer_norm() { return of_type("layer_norm"); }
Layer batch_norm() { return of_type("batch_norm"); }
Layer global_avg_pool() { return of_type("global_avg_pool"); }
Layer sum() { return of_type("sum"); }
Layer group_norm(Index groups) { return of_type("group_norm", {{"groups", groups}}); }
Layer dropout(double p) { return of_type("dropout", {{"p", p}}); }
Layer concat(Index axis) { return of_type("concat", {{"axis", axis}}); }

Layer max_pool2d(Index kernel, const PoolingOptions& options) {
  return pooling("max_pool2d", kernel, options);
}

Layer avg_pool2d(Index kernel, const PoolingOptions& options) {
  return pooling("avg_pool2d", kernel, options);
}

}  // namespace layers
}  // namespace snug
