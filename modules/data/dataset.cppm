module;
#include <memory>
#include <optional>

export module snug.data:dataset;

import snug.os;
import :array;

export namespace snug::data {

/// One sample's input or target, as the model takes it.
struct Field {
  Shape shape;
  Index ids = 0;  ///< 0 for floats; else each value is a class or token below this, as an int32

  DType dtype() const { return ids > 0 ? DType::I32 : DType::F32; }
};

struct SampleFormat {
  Field input;
  Field target;
};

/// Room for one sample.
class Sample {
  Arena memory_;

 public:
  explicit Sample(const SampleFormat& format);

  TensorView input;
  TensorView target;
};

/// Any number of threads may use one at once.
class Dataset {
 public:
  virtual ~Dataset() = default;

  virtual Index size() const = 0;
  /// Fills one sample. Throws InputError, naming the row, for a value that the model cannot take.
  virtual void read(Index index, const TensorView& input, const TensorView& target) const = 0;
  /// How many leading positions of a sample matter; the rest is padding. None if all do.
  virtual std::optional<Index> length(Index /*index*/) const { return std::nullopt; }
};

using DatasetPtr = std::shared_ptr<const Dataset>;

/// Checks the shapes, and every class and token id, at once; other values as they are read. Without
/// `targets`, reading leaves the target alone.
DatasetPtr array_dataset(Array inputs, std::optional<Array> targets, float scale,
                         const SampleFormat& format);

/// Uniform ids, and uniform floats with variance 1, or in [0, 1) for targets.
DatasetPtr synthetic_dataset(Index samples, RandomKey key, const SampleFormat& format);

}  // namespace snug::data
