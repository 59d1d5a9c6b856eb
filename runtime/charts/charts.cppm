// Pictures of a run: the HTML page and the Chrome trace. Both go to disk as they are made, so that
// they fit in the run's budget.
module;
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module snug.charts;

export import :memory_map;
import snug.os;
import snug.report;
import snug.schedule;

namespace snug {

/// As a JSON string.
std::string quoted_name(std::string_view name);

/// A text file that is written a piece at a time, and gets its name only once it is whole.
class Document {
 public:
  /// It starts with `opening`, and replaces no file that starts otherwise. Makes any missing
  /// folder. Throws InputError if the file cannot be there.
  Document(const std::filesystem::path& path, std::string_view opening);

  void write(std::string_view text);
  void publish();

 private:
  void require_place_free() const;

  std::filesystem::path path_;
  std::string opening_;
  std::optional<PendingFile> file_;
  std::string pending_;
};

/// A curve of any length in fixed memory: when it is full, neighbours merge into their mean.
class Series {
 public:
  void add(Index step, double value);
  /// A list of [step, value].
  std::string json() const;

 private:
  struct Sums {
    double steps = 0;
    double values = 0;
    Index count = 0;
  };

  std::vector<Sums> points_;
  Index per_point_ = 1;
};

}  // namespace snug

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
