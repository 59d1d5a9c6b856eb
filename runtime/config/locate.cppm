module;
#include <filesystem>
#include <string>

module snug.config:locate;

import snug.core;
import snug.hub;
import snug.json;

namespace snug::config {

/// Where a key's path or hub name leads.
inline hub::Location locate(const json::Field& field, hub::Part part) {
  const std::string text = field.path_text();
  return in_context(field.where(), [&] { return hub::locate(text, field.folder(), part); });
}

}  // namespace snug::config
