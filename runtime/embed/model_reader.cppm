module;
#include <optional>
#include <string>
#include <vector>

module snug.embed:model_reader;

import snug.config;
import snug.models;
import snug.programs;
import :model;

namespace snug {

/// A host compiles Layer's interface, which therefore cannot name a type of the models module.
struct Layer::BuiltIn : nn::Layer {};

struct ModelReader {
  /// Throws InputError for layers that are wired wrongly. Timing a custom one may take `room`.
  static Network network(const Model& model, Bytes room);
  /// The one that gives the outputs, unless it is custom.
  static std::optional<nn::Layer> last_layer(const Model& model);
  static std::vector<std::string> frozen(const Model& model);
};

}  // namespace snug
