module;
#include <filesystem>
#include <optional>
#include <string>
#include <utility>

module snug.commands:history;

import snug.charts;
import snug.report;

namespace snug {

/// The curves of a run, with the part of them that came before it was resumed.
class History {
 public:
  explicit History(std::optional<std::filesystem::path> metrics = {})
      : metrics_(std::move(metrics)) {}

  void add(const UpdateReport& update, Bytes resident);
  /// Reads the updates up to `step` from the metrics file, unless that is done.
  void catch_up(Index step);
  std::string json() const;

 private:
  std::optional<std::filesystem::path> metrics_;
  Series loss_;
  Series validation_;
  Series resident_;
};

}  // namespace snug
