// Sequential models and their layers. docs/reference/models.md lists the types and their keys.
module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

export module snug.models:layers;

import snug.json;
import snug.ops;

export namespace snug::nn {

enum class Mode : std::uint8_t { Train, Evaluate };

/// What decides a result, as text by key. Snapshots store it and a resumed run compares it, so its
/// wording must never change.
using Settings = std::map<std::string, std::string>;

/// An activation. PyTorch puts channels first and Snug's kernels put them last; a value is
/// converted only when a layer needs the other order.
struct Value {
  TensorId id;
  bool channels_last = false;
};

/// The shape that PyTorch would report.
Shape shape_of(const Graph& graph, Value x);
/// The tensor in PyTorch's order.
TensorId channels_first(Graph& graph, Value x);

/// One layer, after `repeat` is expanded. Each type reads the fields that it has keys for.
struct Layer {
  using Pair = std::array<Index, 2>;  ///< down, across

  std::string type;
  std::string origin;  ///< its key in the file, for messages
  Index out = 0;
  Index groups = 1;
  Index axis = 0;  ///< one of a sample's, in PyTorch's order; a negative one counts from the end
  bool bias = true;
  bool freezes_statistics = false;
  float p = 0.5F;
  Pair kernel{1, 1};
  Pair stride{1, 1};
  Pair padding{0, 0};
  std::vector<Layer> layers;
  std::vector<Layer> shortcut;
  std::size_t shares_back = 0;  ///< how far before it stands the layer whose weights it uses

  /// Such a layer takes several inputs, so only a model built in C++ has one.
  bool is_join() const;
  bool is_activation() const;
};

/// An input without axes, and an `out` of 0 in the last layer, are left to the data.
struct Sequential {
  Shape input;
  std::vector<Layer> layers;

  bool leaves_outputs() const { return layers.back().type == "linear" && layers.back().out == 0; }
};

/// Any layer but `repeat`.
Layer read_layer(const json::Field& field);
Sequential read_sequential(const json::Field& input, const json::Field& layers);
/// Has each batch norm train with its running statistics. False if there is none.
bool freeze_statistics(std::vector<Layer>& layers);
Settings settings_of(const Sequential& model);

/// Adds one layer. Its weights are named after `owner`, which is `name` unless it shares them.
Value build_layer(Graph& graph, Mode mode, const Layer& layer, std::span<const Value> inputs,
                  const std::string& name, const std::string& owner);
TensorId sequential(Graph& graph, Mode mode, const Sequential& model, TensorId input);

}  // namespace snug::nn

namespace snug::nn {

TensorId channels_last(Graph& graph, Value x);
/// A number for both axes, or [down, across].
Layer::Pair read_pair(const json::Field& field, Index least);

struct LayerBuilder;

struct LayerKind {
  enum class Role : std::uint8_t { Other, Activation, Join };

  std::string type;
  Value (*build)(const LayerBuilder&, Value x);
  std::vector<std::string> required_keys;
  std::vector<std::string> optional_keys;
  Role role = Role::Other;
};

const std::vector<LayerKind>& layer_kinds();

}  // namespace snug::nn
