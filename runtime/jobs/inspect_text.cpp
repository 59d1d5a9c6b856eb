module;
#include <algorithm>
#include <boost/json.hpp>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jobs;

import snug.streams;

namespace snug {
namespace {

std::string escaped(char32_t code) {
  if (code == '\n') return "\\n\n";
  if (code == '\r') return "\\r";
  if (code == '\t') return "\\t";
  if (code == '\\') return "\\\\";
  const bool is_hidden = code < 0x20 || (code >= 0x7F && code <= 0xA0) || code == 0x200B ||
                         code == 0x2028 || code == 0x2029 || code == 0xFEFF;
  if (is_hidden || code == U'⟦' || code == U'⟧')
    return std::format("\\u{:04x}", static_cast<std::uint32_t>(code));
  std::string text;
  data::append_utf8(text, code);
  return text;
}

/// A token may hold part of a character, so a span may too.
std::string escaped(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const std::string_view valid = data::valid_utf8_start(bytes);
    for (const char32_t code : data::code_points(valid)) text += escaped(code);
    if (valid.empty()) text += std::format("\\x{:02x}", static_cast<unsigned char>(bytes[0]));
    bytes.remove_prefix(std::max<std::size_t>(valid.size(), 1));
  }
  return text;
}

std::string first_few(const std::vector<double>& numbers) {
  constexpr std::size_t most = 12;
  std::string text;
  for (std::size_t at = 0; at < std::min(numbers.size(), most); ++at)
    text += std::format(" {:.7g}", numbers[at]);
  return numbers.size() > most ? std::format("{} ... ({} in all)", text, numbers.size()) : text;
}

}  // namespace

std::string to_text(const InspectedRow& row) {
  const std::string label = row.label.empty() ? "" : "⟦" + escaped(row.label) + "⟧\n";
  if (!row.inputs.empty())
    return std::format("inputs: {}\ntargets:{}\n{}", first_few(row.inputs), first_few(row.targets),
                       label);
  std::string text;
  for (const auto& [bytes, trained] : row.spans)
    text += trained ? "⟦" + escaped(bytes) + "⟧" : escaped(bytes);
  return (text.ends_with('\n') ? text : text + '\n') + label;
}

std::string to_text(const Inspection& inspection) {
  std::string text;
  for (Index number = 1; const InspectedRow& row : inspection.rows) {
    text += std::format("--- sample {}", number++);
    if (row.inputs.empty()) text += std::format(": {} tokens", row.ids.size());
    if (inspection.trained_tokens > 0)
      text += std::format(", {} trained", std::ranges::count(row.trained, true));
    text += '\n' + to_text(row) + '\n';
  }
  text += std::format("Samples: {} to train on, {} held out ({}{})\n", inspection.samples,
                      inspection.held_out, inspection.form,
                      inspection.is_chat ? ", in the chat template" : "");
  if (!inspection.labels.empty()) text += std::format("Classes: {}\n", inspection.labels.size());
  if (inspection.tokens == 0) return text;
  text += std::format("Tokens:  {}", inspection.tokens);
  if (inspection.trained_tokens > 0)
    text += std::format(", of which {} are ⟦trained⟧", inspection.trained_tokens);
  text += std::format("\nLengths: median {}, 99th percentile {}, longest {}", inspection.median,
                      inspection.percentile_99, inspection.longest);
  if (inspection.truncated + inspection.left_out > 0)
    text += std::format("; {} truncated, {} left out", inspection.truncated, inspection.left_out);
  return text + '\n';
}

std::string to_json(const Inspection& inspection) {
  namespace json = boost::json;
  json::array rows;
  for (const InspectedRow& row : inspection.rows) {
    json::object& object = rows.emplace_back(json::object_kind).get_object();
    if (!row.label.empty()) object["label"] = row.label;
    if (!row.inputs.empty()) {
      object.insert(
          {{"inputs", json::value_from(row.inputs)}, {"targets", json::value_from(row.targets)}});
      continue;
    }
    std::string text;
    for (const InspectedRow::Span& span : row.spans) text += span.text;
    object.insert({{"ids", json::value_from(row.ids)},
                   {"trained", json::array(row.trained.begin(), row.trained.end())},
                   {"text", Decoder("UTF-8").decode(text)}});
  }
  json::object object{{"form", inspection.form},
                      {"chat", inspection.is_chat},
                      {"samples", inspection.samples},
                      {"held_out", inspection.held_out},
                      {"truncated", inspection.truncated},
                      {"left_out", inspection.left_out},
                      {"tokens", inspection.tokens},
                      {"trained_tokens", inspection.trained_tokens},
                      {"median_length", inspection.median},
                      {"percentile_99_length", inspection.percentile_99},
                      {"longest", inspection.longest}};
  if (!inspection.labels.empty()) object["labels"] = json::value_from(inspection.labels);
  object["rows"] = std::move(rows);
  return json::serialize(object);
}

}  // namespace snug
