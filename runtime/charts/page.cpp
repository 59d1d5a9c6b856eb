module;
#include <cstddef>
#include <filesystem>
#include <format>
#include <string>
#include <string_view>
#include <vector>

#include "web_files.hpp"

module snug.charts;

namespace snug {

Page::Page(const std::filesystem::path& path, std::string_view title)
    : document_(path, "<!doctype html>\n<!-- A report by Snug. -->\n") {
  document_.write(web::markup);
  add("title", quoted_name(title));
}

void Page::add(std::string_view part, std::string_view json) {
  open_part(part);
  write_json(json);
  close_part();
}

void Page::add(const MemoryMap& map) {
  const auto add_rows = [&](std::string_view part, const auto& items, const auto& row_of) {
    open_part(part);
    document_.write("[");
    for (const auto& item : items) write_json((&item == items.data() ? "" : ",\n") + row_of(item));
    document_.write("]");
    close_part();
  };
  add_rows("steps", map.steps, [](const MemoryMap::Step& step) {
    return std::format("[{},{},{},{:.6g}]", quoted_name(step.op->name),
                       static_cast<int>(step.op->phase), step.recomputed, step.op->cost);
  });
  add_rows("blocks", map.blocks, [](const MemoryMap::Block& block) {
    return std::format("[{},{},{},{},{},{}]", quoted_name(block.name), static_cast<int>(block.kind),
                       block.address, block.bytes, block.lower, block.upper);
  });
  add_rows("layers", map.layers, [](const MemoryMap::Layer& layer) {
    return std::format("[{},{},{}]", layer.recomputed, layer.offloaded_activations,
                       layer.offloaded_weights);
  });
}

void Page::publish() {
  document_.write("<script>\n");
  for (const std::string_view script : web::scripts) document_.write(script);
  document_.write("</script>\n</html>\n");
  document_.publish();
}

void Page::open_part(std::string_view part) {
  document_.write(std::format(R"(<script type="application/json" id="{}-data">)", part));
}

/// Only a "<" can end a script or change how it is read, and JSON has one only inside a string.
void Page::write_json(std::string_view json) {
  for (std::size_t at = json.find('<'); at != std::string_view::npos; at = json.find('<')) {
    document_.write(json.substr(0, at));
    document_.write("\\u003c");
    json.remove_prefix(at + 1);
  }
  document_.write(json);
}

void Page::close_part() { document_.write("</script>\n"); }

}  // namespace snug
