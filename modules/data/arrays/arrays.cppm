// Arrays of numbers in files, and data sets of them.
module;
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

export module snug.arrays;

export import snug.dataset;
import snug.streams;

export namespace snug::data {

/// How a file stores one number.
struct Encoding {
  enum class Kind : std::uint8_t { Unsigned, Signed, Float, BrainFloat };

  Kind kind;
  Bytes size;
  bool big_endian = false;
};

/// A row-major array somewhere in a file.
class Array {
 public:
  /// Throws InputError if the file is too short to hold it.
  Array(std::shared_ptr<const File> file, Bytes offset, Shape shape, Encoding encoding);

  const std::string& name() const { return file_->name(); }
  const File& file() const { return *file_; }
  const Shape& shape() const { return shape_; }
  bool is_bf16() const { return encoding_.kind == Encoding::Kind::BrainFloat; }

  /// Converts the elements from number `first` on.
  void read(Index first, std::span<float> out, float scale = 1) const;
  void read(Index first, std::span<double> out) const;
  /// Whether the file has its elements as a weight or an optimizer's state of that dtype has them.
  bool is_stored_as(DType dtype) const;
  /// Copies the elements from number `first` on, which must be stored as `out` has them.
  void copy(Index first, const TensorView& out) const;

 private:
  template <class Out>
  void decode(Index first, std::span<Out> out, Out scale) const;

  std::shared_ptr<const File> file_;
  Bytes offset_;
  Shape shape_;
  Encoding encoding_;
};

/// Either may be gzipped. Such a file, or one in Fortran order, is first rewritten to a temporary
/// file, which can be read in any order.
Array open_npy(const std::filesystem::path& path);
Array open_idx(const std::filesystem::path& path);
/// Whichever of the two the file's first bytes announce, if any.
std::optional<Array> open_array(const std::filesystem::path& path);

/// Checks the shapes, and every class and token id, at once; other values as they are read. Without
/// `targets`, reading leaves the target alone.
DatasetPtr array_dataset(Array inputs, std::optional<Array> targets, float scale,
                         const SampleFormat& format);

}  // namespace snug::data

namespace snug::data {

Array read_npy(File unpacked);
Array read_idx(File unpacked);

}  // namespace snug::data
