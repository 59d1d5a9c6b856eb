module;
#include <chrono>
#include <string>

module snug.cli:progress;

import snug.report;

namespace snug::cli {

/// Shows a run on standard error: a bar on a terminal, and otherwise a line now and then.
class Progress {
 public:
  Progress();
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(const UpdateReport& update);
  /// What a long job is at.
  void show(const std::string& task);
  /// Takes the bar away, so that a line can be printed.
  void clear();

 private:
  using Clock = std::chrono::steady_clock;

  void draw(const UpdateReport& update, const std::string& figures);

  bool terminal_;
  bool drawn_ = false;
  Clock::time_point shown_ = Clock::now();
  Index updates_ = 0;            ///< since this process started
  double seconds_per_step_ = 0;  ///< a moving average
};

}  // namespace snug::cli
