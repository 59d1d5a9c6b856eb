// Which columns of a matrix need the most care in four bits.
//
// A transformer has a few channels whose activations are far larger than the rest, and most of the
// harm of rounding comes through the weights that meet those. No data is needed to find them: their
// columns are either much smaller than the usual one, or hold a few very large weights.
module;
#include <span>
#include <vector>

module snug.snapshots:importance;

import snug.core;

namespace snug {

class ColumnImportance {
 public:
  /// A bound on what it allocates for each column, with its result.
  static constexpr Bytes bytes_per_column = 3 * sizeof(double) + sizeof(float);

  explicit ColumnImportance(Index columns) : squares_(columns), fourth_powers_(columns) {}

  /// The matrix's next elements.
  void add(std::span<const float> values);
  /// What each column's squared errors count for, which is about 1 for most.
  std::vector<float> result() const;

 private:
  std::vector<double> squares_;
  std::vector<double> fourth_powers_;
  Index next_column_ = 0;
};

}  // namespace snug
