module;
#include <memory>
#include <optional>
#include <span>

export module snug.dataset:samples;

import snug.os;

export namespace snug::data {

/// One sample's input or target, as the model takes it.
struct Field {
  Shape shape;
  Index ids = 0;  ///< 0 for floats; else each value is a class or token below this, as an int32

  DType dtype() const { return ids > 0 ? DType::I32 : DType::F32; }
  Bytes bytes() const { return checked_multiply(shape.elements(), size_of(dtype())); }
};

struct SampleFormat {
  Field input;
  Field target;

  Bytes bytes() const { return checked_add(input.bytes(), target.bytes()); }
};

/// Room for one sample.
class Sample {
  Arena memory_;

 public:
  explicit Sample(const SampleFormat& format)
      : memory_(format.bytes()),
        input{memory_.bytes().data(), format.input.shape, format.input.dtype()},
        target{input.data + input.bytes(), format.target.shape, format.target.dtype()} {}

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

/// Uniform ids, and uniform floats with variance 1, or in [0, 1) for targets.
DatasetPtr synthetic_dataset(Index samples, RandomKey key, const SampleFormat& format);

}  // namespace snug::data
