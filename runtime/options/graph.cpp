module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

module snug.options;

import snug.textio;

namespace snug::config {
namespace {

using json::Field;

constexpr Bytes largest_graph = 32 * mib;

using Positions = std::unordered_map<std::string, std::size_t>;

/// Whether `from` reads `target`, directly or through others.
bool depends_on(const std::vector<Field>& rows, const Positions& positions, std::size_t from,
                std::size_t target) {
  std::vector<bool> seen(rows.size());
  std::vector<std::size_t> pending{from};
  while (!pending.empty() && pending.back() != target) {
    const std::size_t row = pending.back();
    pending.pop_back();
    for (const Field& input : rows[row]["inputs"].one_or_many())
      if (const auto found = positions.find(input.string());
          found != positions.end() && !seen[found->second]) {
        seen[found->second] = true;
        pending.push_back(found->second);
      }
  }
  return !pending.empty();
}

Node read_node(const std::vector<Field>& rows, const Positions& positions, std::size_t index) {
  const Field& row = rows[index];
  row.allow({"name", "size", "cost", "inputs"});
  Node node{row["name"].string(), row["size"].integer(0, INT64_MAX),
            row["cost"].number(json::not_negative)};
  for (const Field& input : row["inputs"].one_or_many()) {
    const std::string name = input.string();
    const auto found = positions.find(name);
    if (found == positions.end()) input.reject("is \"" + name + "\", an unknown node");
    if (found->second >= index)
      input.reject("is \"" + name + "\", which " +
                   (depends_on(rows, positions, found->second, index)
                        ? "closes a cycle"
                        : "comes later; list each node after its inputs"));
    node.inputs.push_back(found->second);
  }
  return node;
}

}  // namespace

std::vector<Node> parse_graph(std::string_view text) {
  const Field root = json::parse(text, {.most = largest_graph});
  check_version(root);
  root.allow({"version", "nodes"});
  const std::vector<Field> rows = root["nodes"].items();
  Positions positions;
  for (const Field& row : rows)
    if (!positions.emplace(row["name"].string(), positions.size()).second)
      row["name"].reject("repeats the name \"" + row["name"].string() + '"');

  std::vector<Node> nodes;
  Bytes total = 0;
  for (std::size_t index = 0; index < rows.size(); ++index) {
    in_context("node \"" + rows[index]["name"].string() + '"', [&] {
      nodes.push_back(read_node(rows, positions, index));
      if (nodes.back().size > (Bytes{1} << 62) - total)
        rows[index]["size"].reject("overflows: all sizes together may be at most 2^62");
      total += nodes.back().size;
    });
  }
  return nodes;
}

std::vector<Node> load_graph(const Path& file) {
  const std::string text = read_text(file, largest_graph);
  return in_context(file, [&] { return parse_graph(text); });
}

}  // namespace snug::config
