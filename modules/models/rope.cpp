module;
#include <algorithm>
#include <array>
#include <boost/json/value.hpp>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.models;

import :family;
import :rope;

namespace snug::nn {
namespace {

using json::Field;
using json::LazyObject;
using json::positive;

/// Transformers passes over an empty object, as it does over null.
bool is_given(const Field& field) {
  return field && !(field.is(json::Kind::Object) && field.keys().empty());
}

/// The object that Transformers reads.
Field rope_in(auto& config) {
  return config[is_given(config["rope_scaling"]) ? "rope_scaling" : "rope_parameters"];
}

Field theta_in(const auto& config) {
  const Field rope = rope_in(config);
  return rope.is(json::Kind::Object) && rope["rope_theta"] ? rope["rope_theta"]
                                                           : config["rope_theta"];
}

void require_one_theta(const Field& outer, const Field& inner) {
  if (outer && inner && outer.number(positive) != inner.number(positive))
    outer.reject(std::format("would give way to {}; keep one", inner.where()));
}

/// A kind of block, and the older keys that set its rotation.
struct LayerType {
  const char* name;
  const char* theta_key;
  bool is_scaled;  ///< by rope_scaling
};

constexpr LayerType sliding_layers{"sliding_attention", "rope_local_base_freq", false};
constexpr LayerType full_layers{"full_attention", "rope_theta", true};

/// All that `config` says of that kind's rotation, as one object.
boost::json::object parameters_of(const LayerType& kind, auto& config) {
  boost::json::object all;
  const auto add = [&](const Field& object) {
    for (const std::string& key : object.keys()) all.emplace(key, object[key].value());
  };
  if (kind.is_scaled) add(config["rope_scaling"]);
  add(config["rope_parameters"][kind.name]);
  if (const Field theta = config[kind.theta_key]) all.emplace("rope_theta", theta.number(positive));
  return all;
}

Field type_in(const Field& rope) { return rope[rope["rope_type"] ? "rope_type" : "type"]; }

std::string read_type(const Field& type, const std::vector<std::string>& known) {
  if (!type) return "default";
  if (std::ranges::count(known, type.string()) > 0) return type.string();
  std::string list;
  for (const std::string& name : known) list += (list.empty() ? "\"" : ", \"") + name + '"';
  type.reject(
      std::format(R"(is "{}", which is not implemented; Snug has {})", type.string(), list));
}

std::string read_type(const Field& type) {
  return read_type(type, {"default", "dynamic", "linear", "llama3", "longrope", "yarn"});
}

/// Its first files call LongRoPE "su" or "yarn".
std::string read_phi3_type(const Field& type) {
  return type.is("su") || type.is("yarn") ? "longrope" : read_type(type, {"default", "longrope"});
}

/// How many elements of a head turn.
Index read_turning(ConfigReader& config, const Field& rope, Index head_width, bool may_be_part) {
  const Field outer = config["partial_rotary_factor"];
  const Field part = rope["partial_rotary_factor"] ? rope["partial_rotary_factor"] : outer;
  if (!part || part.number(json::any_number) == 1) return head_width;
  if (!may_be_part) part.reject("is not implemented");
  const auto turning =
      static_cast<Index>(static_cast<double>(head_width) * part.number(json::probability));
  if (turning == 0) part.reject("leaves nothing of a head to turn");
  return turning;
}

/// In few digits, since the last ones depend on the maths library.
std::shared_ptr<const ops::Rotation> recorded(ConfigReader& config, const std::string& key,
                                              ops::Rotation rotation) {
  std::string brief;
  for (const float frequency : rotation.frequencies) brief += std::format(" {:.3g}", frequency);
  if (rotation.longest_short) brief += std::format(", past {}", *rotation.longest_short);
  for (const float frequency : rotation.long_frequencies)
    brief += std::format(" {:.3g}", frequency);
  if (rotation.gain != 1) brief += std::format(", times {:.4g}", rotation.gain);
  config.record(key, brief.substr(1));
  return std::make_shared<const ops::Rotation>(std::move(rotation));
}

}  // namespace

void read_rope(ConfigReader& config, Transformer& model, const RopeDialect& dialect) {
  const Field rope = rope_in(config);
  for (const LayerType& kind : {sliding_layers, full_layers})
    if (rope[kind.name]) rope[kind.name].reject("is not implemented for this model_type");
  RopeKeys keys{.parameters = rope,
                .context = config.size_or_none("original_max_position_embeddings", {}),
                .theta = dialect.theta,
                .turning = read_turning(config, rope, model.head_width, dialect.is_phi3)};
  if (dialect.is_phi3 && !keys.context) keys.context = 4096;
  config["rope_theta"].read(keys.theta, positive);
  rope["rope_theta"].read(keys.theta, positive);
  config.refuse_if_true("rope_interleaved");

  const std::string type =
      dialect.is_phi3 ? read_phi3_type(type_in(rope)) : read_type(type_in(rope));
  const auto rotation = recorded(config, "rope_parameters", scaled_rotation(type, keys, model));
  for (BlockAttention& block : model.attention) block.rotation = rotation;
}

void read_rope_by_layer_type(ConfigReader& config, Transformer& model, float sliding_theta,
                             float full_theta) {
  config["rope_parameters"].allow({sliding_layers.name, full_layers.name});
  if (const Field scaling = config["rope_scaling"]; scaling["type"] && !scaling["rope_type"])
    scaling["type"].reject(R"(is not read by Transformers 5 for this model; call it "rope_type")");
  const auto read = [&](const LayerType& kind, float theta) {
    const Field scaling = config["rope_scaling"];
    const Field source =
        kind.is_scaled && is_given(scaling) ? scaling : config["rope_parameters"][kind.name];
    const Field rope(parameters_of(kind, config), source.where());
    if (rope["truncate"]) rope["truncate"].reject("is not read by Transformers for this model");
    rope["rope_theta"].read(theta, positive);
    const RopeKeys keys{rope, {}, theta, read_turning(config, rope, model.head_width, false)};
    return recorded(config, std::format("rope_parameters.{}", kind.name),
                    scaled_rotation(read_type(type_in(rope)), keys, model));
  };
  const auto sliding = read(sliding_layers, sliding_theta);
  const auto full = read(full_layers, full_theta);
  for (BlockAttention& block : model.attention)
    block.rotation = block.window == kernels::no_window ? full : sliding;
}

void settle_rope(const LazyObject& base, const Field& own, LazyObject& config) {
  require_one_theta(own["rope_theta"], rope_in(own)["rope_theta"]);
  const bool own_scaling = own.has("rope_scaling") || own.has("rope_parameters");
  if (!own_scaling && !own["rope_theta"]) return;
  const Field chosen = own_scaling ? rope_in(own) : rope_in(base);
  if (chosen && !chosen.is(json::Kind::Object)) return;  // reading it names the fault

  // Each of the three may come from the run, and the theta from inside either of the other two.
  Field theta = theta_in(own);
  if (!theta && own["rope_parameters"].is(json::Kind::Object))
    theta = own["rope_parameters"]["rope_theta"];
  if (!theta) theta = theta_in(base);
  if (theta) theta.number(positive);

  boost::json::object rope = chosen ? chosen.value().get_object() : boost::json::object();
  if (!rope.contains("rope_type") && !rope.contains("type")) rope["rope_type"] = "default";
  const bool has_parameters = is_given(config["rope_parameters"]);
  if (theta && (has_parameters || rope.contains("rope_theta"))) rope["rope_theta"] = theta.value();
  if (theta && (!has_parameters || config.has("rope_theta")))
    config.set("rope_theta", theta.value());
  if (has_parameters) config.set("rope_parameters", rope);
  if (is_given(config["rope_scaling"]))
    config.set("rope_scaling", is_given(chosen) ? json::Value(rope) : json::Value());
}

void settle_rope_by_layer_type(const LazyObject& base, const Field& own, LazyObject& config) {
  const auto is_own = [&](const char* key) { return own.has(key); };
  const std::array older{"rope_scaling", sliding_layers.theta_key, full_layers.theta_key};
  if (!is_given(config["rope_parameters"]) && !is_given(base["rope_parameters"])) return;
  if (!is_own("rope_parameters") && std::ranges::none_of(older, is_own)) return;
  own["rope_parameters"].allow({sliding_layers.name, full_layers.name});

  boost::json::object settled;
  for (const LayerType& kind : {sliding_layers, full_layers}) {
    const Field own_object = own["rope_parameters"][kind.name];
    require_one_theta(own[kind.theta_key], own_object["rope_theta"]);
    const boost::json::object of_run = parameters_of(kind, own);
    const boost::json::object of_folder = parameters_of(kind, base);
    const bool own_scaling = own_object || (kind.is_scaled && is_own("rope_scaling"));
    boost::json::object rope = own_scaling ? of_run : of_folder;
    for (const boost::json::object* from : {&of_folder, &of_run})
      if (from->contains("rope_theta")) rope["rope_theta"] = from->at("rope_theta");
    if (!rope.contains("rope_type") && !rope.contains("type")) rope["rope_type"] = "default";
    settled[kind.name] = rope;
  }
  config.set("rope_parameters", settled);
  for (const char* key : older) config.erase(key);
}

}  // namespace snug::nn
