module;
#include <algorithm>
#include <boost/json.hpp>
#include <cstddef>
#include <optional>
#include <string>
#include <vector>

module snug.dataset;

namespace snug::data {

namespace json = boost::json;

std::string to_json(const Lineage& lineage) {
  const auto& [data, split, has_binary_targets] = lineage;
  return json::serialize(json::object{{"samples", data.samples},
                                      {"checksum", data.checksum},
                                      {"sketch", json::value_from(data.sketch)},
                                      {"split_samples", split.samples},
                                      {"held_out", split.held},
                                      {"split_seed", json::value_from(split.seed)},
                                      {"binary_targets", has_binary_targets}});
}

Lineage parse_lineage(const std::string& text) {
  constexpr std::size_t longest = 65536;
  const auto damaged = [] { return InputError("its record of the training data is damaged"); };
  if (text.size() > longest) throw damaged();
  Lineage lineage;
  auto& [data, split, has_binary_targets] = lineage;
  try {
    const json::value fields = json::parse(text);
    const auto read = [&]<class Value>(const char* key, Value& value) {
      value = json::value_to<Value>(fields.at(key));
    };
    read("samples", data.samples);
    read("checksum", data.checksum);
    read("sketch", data.sketch);
    read("split_samples", split.samples);
    read("held_out", split.held);
    read("split_seed", split.seed);
    read("binary_targets", has_binary_targets);
  } catch (const boost::system::system_error&) {
    throw damaged();
  }
  if (data.samples < 1 || split.samples > data.samples || split.held < 0 ||
      (split.held > 0 && split.held >= split.samples) || !std::ranges::is_sorted(data.sketch))
    throw damaged();
  return lineage;
}

}  // namespace snug::data
