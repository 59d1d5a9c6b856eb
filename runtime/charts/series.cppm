module;
#include <string>
#include <vector>

export module snug.charts:series;

import snug.core;

export namespace snug {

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
