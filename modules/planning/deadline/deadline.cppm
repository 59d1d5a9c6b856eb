// A limit on the wall clock of a search.
module;
#include <limits>

export module snug.deadline;

export namespace snug {

/// A deadline waits until its thread has had a tenth of a second of processor time, so that a small
/// problem is solved however short the limit and however busy the machine. Use it on one thread.
class Deadline {
 public:
  /// None. It reads no clock, so a search that is given it repeats exactly.
  Deadline() = default;
  static Deadline after(double seconds);

  /// Passes once that share of the time that is left has gone.
  Deadline share(double fraction) const;
  /// Earlier by the time that has gone, and a little more. Once a job has read its input, this
  /// leaves it as long again to check and write its answer.
  Deadline leaving_time_to_finish() const;

  /// 0 once it has passed, and infinite if there is none.
  double seconds_left() const;
  bool passed() const { return seconds_left() == 0; }
  /// Whether the wall clock has run out, even if the deadline still waits for processor time.
  bool overdue() const;

 private:
  static constexpr double never = std::numeric_limits<double>::infinity();

  Deadline(double seconds, double processor_seconds);

  double start_ = 0;
  double end_ = never;
  double processor_end_ = 0;
};

}  // namespace snug
