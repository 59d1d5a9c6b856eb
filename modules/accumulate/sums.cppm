module;
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

export module snug.accumulate:sums;

import snug.core;
import :arrays;

export namespace snug {

/// A sum is of weight x gradient; a mean divides that by the sum of the weights.
enum class Reduction : std::uint8_t { Mean, Sum };

struct AccumulatorOptions {
  Reduction mode = Reduction::Mean;
  std::vector<Extents> shapes;  ///< none takes them from the first call
  bool compensated = false;     ///< sums in twice the precision, and twice the memory
  std::optional<int> threads;   ///< by default, as many as OpenMP would use
  std::optional<Isa> isa;       ///< for Snug's tests alone; by default, the machine's best
};

}  // namespace snug

namespace snug {

/// The arithmetic and the memory of an accumulator. A call that throws changes nothing.
template <Real T>
class WeightedSums {
 public:
  explicit WeightedSums(const AccumulatorOptions& options);
  WeightedSums(WeightedSums&&) noexcept = default;
  WeightedSums& operator=(WeightedSums&&) noexcept = default;
  ~WeightedSums() = default;

  void add(std::span<const ArrayRef<T>> arrays, double weight);
  double weight() const { return weight_; }
  double mean_norm() const;

  /// Hands the sums over, and starts again. Something must have been added.
  Gradients<T> take(Reduction mode);
  void clear() { weight_ = 0; }

 private:
  struct Storage;

  void allocate(std::vector<Extents> shapes);

  Cpu cpu_;
  bool compensated_;
  std::shared_ptr<Storage> storage_;  ///< null until the shapes are known
  std::vector<T> errors_;
  double weight_ = 0;  ///< while it is 0, the storage holds nothing of this sum
};

}  // namespace snug
