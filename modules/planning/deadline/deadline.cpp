module;
#include <algorithm>
#include <ctime>

module snug.deadline;

namespace snug {
namespace {

constexpr double least_processor_seconds = 0.1;
/// The share of a job's time that is kept for starting and ending its process on a busy machine.
constexpr double margin = 0.03;

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

double wall_time() { return seconds_on(CLOCK_MONOTONIC); }
double processor_time() { return seconds_on(CLOCK_THREAD_CPUTIME_ID); }

}  // namespace

Deadline::Deadline(double seconds, double processor_seconds)
    : start_(wall_time()),
      end_(start_ + seconds),
      processor_end_(processor_time() + processor_seconds) {}

Deadline Deadline::after(double seconds) { return {seconds, least_processor_seconds}; }

Deadline Deadline::share(double fraction) const {
  if (end_ == never) return {};
  return {fraction * (end_ - wall_time()), fraction * (processor_end_ - processor_time())};
}

Deadline Deadline::leaving_time_to_finish() const {
  if (end_ == never) return {};
  const double now = wall_time();
  return after((1 - margin) * (end_ - now) - (now - start_));
}

double Deadline::seconds_left() const {
  if (end_ == never) return never;
  const double left = end_ - wall_time();
  if (left >= least_processor_seconds) return left;  // the other clock costs a system call
  return std::max({left, processor_end_ - processor_time(), 0.0});
}

bool Deadline::overdue() const { return end_ != never && wall_time() >= end_; }

}  // namespace snug
