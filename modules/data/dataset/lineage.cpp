module;
#include <algorithm>
#include <boost/json.hpp>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

module snug.dataset;

namespace snug::data {

namespace json = boost::json;

std::string to_json(const Lineage& lineage) {
  const auto& [data, split, has_binary_targets, chat_time] = lineage;
  json::object fields{{"samples", data.samples},
                      {"checksum", data.checksum},
                      {"sketch", json::value_from(data.sketch)},
                      {"split_samples", split.samples},
                      {"held_out", split.held},
                      {"split_seed", json::value_from(split.seed)},
                      {"binary_targets", has_binary_targets}};
  if (chat_time) fields["chat_time"] = *chat_time;
  return json::serialize(fields);
}

Lineage parse_lineage(const std::string& text) {
  constexpr std::size_t longest = 65536;
  const auto damaged = [] { return InputError("its record of the training data is damaged"); };
  if (text.size() > longest) throw damaged();
  Lineage lineage;
  auto& [data, split, has_binary_targets, chat_time] = lineage;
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
    if (fields.as_object().contains("chat_time")) read("chat_time", chat_time);
  } catch (const boost::system::system_error&) {
    throw damaged();
  }
  constexpr std::int64_t year_10000 = 253'402'300'800;
  if (chat_time.value_or(0) < 0 || chat_time >= year_10000 || data.samples < 1 ||
      split.samples > data.samples || split.held < 0 ||
      (split.held > 0 && split.held >= split.samples) || !std::ranges::is_sorted(data.sketch))
    throw damaged();
  return lineage;
}

}  // namespace snug::data
