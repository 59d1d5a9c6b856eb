module;
#include <cstdint>
#include <string>

export module snug.snapshots:fingerprint;

import snug.executor;

export namespace snug {

/// Tells weights apart that differ by accident. It is a sum over their elements, so it is the same
/// for F32 and BF16, and for pieces of any size in any order. Files store it, so it never changes.
class Fingerprint {
 public:
  /// `values` are the elements of a weight, or of a tile, from number `first` on.
  void add(const Graph::Tensor& weight, Index first, const TensorView& values);
  void add(const Fingerprint& other) { sum_ += other.sum_; }

  std::string text() const;

 private:
  std::uint64_t sum_ = 0;
};

}  // namespace snug
