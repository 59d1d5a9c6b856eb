// Weights in safetensors files, whole or in shards.
module;
#include <cstddef>
#include <filesystem>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

export module snug.weights;

export import snug.arrays;
import snug.streams;

export namespace snug::data {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  std::map<std::string, Array> tensors;
  Metadata metadata;
};

/// Only the header is read.
Safetensors open_safetensors(const std::filesystem::path& path);

/// The same for a file, for all the shards that a model.safetensors.index.json names, or for
/// whichever of those a model's folder has. Shards give no metadata.
Safetensors open_weights(const std::filesystem::path& path);

/// The names of the files that an index of shards calls for.
std::vector<std::string> shard_files(const std::filesystem::path& index);

using ByteSink = std::function<void(std::span<const std::byte>)>;

struct NamedTensor {
  std::string name;
  Shape shape;
  DType dtype;
  std::function<void(const ByteSink&)> write;  ///< gives all its bytes, in any number of parts

  Bytes bytes() const { return bytes_of(dtype, shape.elements()); }
};

/// The last tensor of a sealed file: the CRC-32 of every byte before it.
inline constexpr const char* seal_name = "crc32";

/// Holds no tensor's values, and replaces `path` only when all is on disk.
void write_safetensors(const std::filesystem::path& path, std::vector<NamedTensor> tensors,
                       const Metadata& metadata = {}, bool sealed = false);

/// Reads the whole file, and throws InputError unless its seal is right.
void check_seal(const std::filesystem::path& path);

/// The change that an adapter makes to a matrix: `scale` times the product of two thin ones.
struct LowRank {
  Index rank;
  float scale;
  std::vector<float> left;   ///< [rows, rank]
  std::vector<float> right;  ///< [rank, columns]

  Index columns() const { return std::ssize(right) / rank; }
  /// `values` are the matrix's elements from number `first` on.
  void add_to(Index first, std::span<float> values) const;
};

}  // namespace snug::data
