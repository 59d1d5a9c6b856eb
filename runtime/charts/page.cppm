module;
#include <filesystem>
#include <string_view>

export module snug.charts:page;

import :document;
import :memory_map;

export namespace snug {

/// One HTML file that needs no other. It holds parts of JSON, and the scripts in web/ that draw
/// whichever parts they find.
class Page {
 public:
  Page(const std::filesystem::path& path, std::string_view title);

  void add(std::string_view part, std::string_view json);
  void add(const MemoryMap& map);
  void publish();

 private:
  void open_part(std::string_view part);
  void write_json(std::string_view json);
  void close_part();

  Document document_;
};

}  // namespace snug
