// What a data set is, whatever its format: its samples, their order, and which are held out.
module;
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.dataset;

export import snug.os;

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
  /// The same for training, with any random augmentation, which is a pure function of `key`.
  virtual void draw(Index index, RandomKey /*key*/, const TensorView& input,
                    const TensorView& target) const {
    read(index, input, target);
  }
  /// How many leading positions of a sample matter; the rest is padding. None if all do.
  virtual std::optional<Index> length(Index /*index*/) const { return std::nullopt; }
};

using DatasetPtr = std::shared_ptr<const Dataset>;

/// Uniform ids, and uniform floats with variance 1, or in [0, 1) for targets.
DatasetPtr synthetic_dataset(Index samples, RandomKey key, const SampleFormat& format);

/// An order in which to visit `size` samples: a seeded shuffle, or with no key the file's own.
/// Any position can be asked for directly, and nothing is stored per sample.
class Order {
 public:
  explicit Order(Index size, std::optional<RandomKey> key = std::nullopt)
      : size_(size), key_(key) {}

  Index size() const { return size_; }
  Index operator[](Index position) const;

 private:
  Index size_;
  std::optional<RandomKey> key_;
};

/// Which of a data set's first `samples` are held out. Any later ones are trained on.
struct Split {
  Index samples = 0;
  Index held = 0;
  std::optional<std::uint64_t> seed;  ///< none holds out the last ones

  /// Throws InputError if it would leave nothing to train on.
  static Split of(Index samples, double fraction, std::optional<std::uint64_t> seed);

  DatasetPtr training(const DatasetPtr& all) const;
  /// Where a sample of that is among all.
  Index place_of_training(Index index) const;
  DatasetPtr held_out(const DatasetPtr& all) const;

  bool operator==(const Split&) const = default;
};

/// What lets a data set be known again.
struct Fingerprint {
  Index samples = 0;
  std::uint64_t checksum = 0;
  /// The least hashes of its parts and of the data before it, in order. Data that has one of them
  /// shares a part with those.
  std::vector<std::uint64_t> sketch;
};

/// How a data set stands to an earlier one. One that extends it has all its samples first.
enum class Kinship : std::uint8_t { Same, Extends, Overlaps, Unrelated };

enum class Content : std::uint8_t {
  Rows,       ///< each sample is a part
  Stream,     ///< windows of a text, whose parts are its runs of tokens, wherever it is cut
  Generated,  ///< from a seed, so the first few samples tell all
};

struct Scan {
  Fingerprint fingerprint;
  Kinship kinship = Kinship::Unrelated;
  bool has_binary_targets = true;  ///< floats that are all 0 or 1
};

/// Reads every sample, so it throws for any that is bad.
Scan scan(const Dataset& dataset, const SampleFormat& format, Content content,
          const Fingerprint& earlier = {});

/// What a model learned from. It is saved with the weights.
struct Lineage {
  Fingerprint data;
  Split split;
  bool has_binary_targets = false;
  /// In seconds, if the rows went through a chat template that prints the date.
  std::optional<std::int64_t> chat_time;
};

std::string to_json(const Lineage& lineage);
/// Throws InputError if it is damaged.
Lineage parse_lineage(const std::string& text);

}  // namespace snug::data
