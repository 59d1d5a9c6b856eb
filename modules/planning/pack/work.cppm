// What bounds the packer: a count of its work, and perhaps a deadline.
module;
#include <cstdint>

module snug.pack:work;

import snug.deadline;
import snug.schedule;

namespace snug {

/// Steps of work, each about one turn of a simple loop.
using Work = std::int64_t;

/// Abandons a pass or an attempt from any depth, which loses no layout that was complete.
struct OutOfTime {};

/// The work that may still be done. A method looks at it where it can stop, and so may overdraw it.
class WorkBudget {
 public:
  WorkBudget(Work work, const Deadline& deadline) : left_(work), deadline_(deadline) {}

  Work left() const { return left_; }

  /// Throws OutOfTime once the deadline has passed.
  void spend(Work work) {
    left_ -= work;
    until_reading_ -= work;
    if (until_reading_ > 0) return;
    until_reading_ = work_between_readings;
    if (deadline_.passed()) throw OutOfTime();
  }

 private:
  static constexpr Work work_between_readings = 100'000;

  Work left_;
  Deadline deadline_;
  Work until_reading_ = 0;
};

}  // namespace snug
