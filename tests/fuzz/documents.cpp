// What people write: runs, problems and tables of buffers.
#include <algorithm>
#include <cstddef>
#include <ranges>
#include <string>
#include <variant>
#include <vector>

#include "targets.hpp"

import snug.config;
import snug.pack;
import snug.schedule;
import snug.textio;
import snug.datasets;
import snug.plugins;
import snug.programs;

namespace snug::fuzz {
namespace {

/// Only of a model with few ops, since the rest would take the fuzzer's time.
void build_graph(const config::Run& run, std::size_t settings) {
  const auto* const transformer = std::get_if<config::Transformer>(&run.model.family);
  if (transformer ? transformer->blocks > 2 || transformer->vocabulary > 10'000 : settings > 50)
    return;
  const Shape input = transformer ? Shape{run.data.source.sequence.value_or(transformer->positions)}
                                  : std::get<config::Sequential>(run.model.family).input;
  static const Catalog catalog;
  with_update(gradient_program(run, network_of(run.model, input), {.threads = 1}), run.optimizer,
              catalog);
}

}  // namespace

/// A run file, the config.json beside it, and one --set on each line.
void run(std::string_view input) {
  const auto [text, model_config, lines] = parts_of<3>(input);
  std::vector<std::string> overrides;
  for (const auto line : std::views::split(lines, '\n'))
    if (!line.empty()) overrides.emplace_back(line.begin(), line.end());
  file_of("config.json", model_config);
  const config::Run loaded = config::load_run(file_of("run.json", text), overrides);
  build_graph(loaded, config::settings_of(loaded).size());
}

void problem(std::string_view input) {
  const std::vector<config::Node> nodes = config::load_graph(file_of("problem.json", input));
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    require(nodes[index].size >= 0 && nodes[index].cost >= 0, "no size or cost is negative");
    for (const std::size_t earlier : nodes[index].inputs)
      require(earlier < index, "a node follows its inputs");
  }
}

void buffers(std::string_view input) {
  const BufferTable table = parse_buffer_table(read_text(file_of("buffers.csv", input), mib));
  const Packing packing = pack(table.buffers);
  require(packing.height >= peak_of(table.buffers), "no packing is below the peak");
  const std::string written = format_buffer_table(table, packing.offsets);
  try {
    require(parse_buffer_table(written).ids == table.ids, "the ids read back as they were");
  } catch (const InputError&) {
    require(false, "what is written can be read");
  }
}

}  // namespace snug::fuzz
