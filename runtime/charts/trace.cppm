module;
#include <filesystem>
#include <string_view>

export module snug.charts:trace;

import snug.schedule;
import :document;
import :memory_map;

export namespace snug {

/// A file in Chrome's trace event format. Times are seconds from its start.
class Trace {
 public:
  Trace(const std::filesystem::path& path, std::string_view title);

  void add_op(std::string_view name, Phase phase, bool recomputed, double start, double end);
  void add_update(Index step, double start, double end, Bytes resident);
  /// Its ops at their predicted times, its transfers, and the bytes of each kind.
  void add_plan(const Problem& problem, const Plan& plan, const MemoryMap& map);
  void publish();

 private:
  enum Track { Ops = 1, Updates };

  void add_slice(Track track, std::string_view name, std::string_view category, double start,
                 double end);
  void add_event(std::string_view fields);

  Document document_;
};

}  // namespace snug
