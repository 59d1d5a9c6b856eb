module;
#include <cstddef>
#include <filesystem>  // has std::unique_ptr too; with <memory>, gcc 16 writes a bad module
#include <span>

export module snug.os:tier;

import snug.core;

export namespace snug {

/// Slower storage behind an arena. It makes its copies in the background, one at a time and in the
/// order in which they were asked for, and allocates nothing for them. One thread may use it, and
/// it must be destroyed before the memory that it copies.
class Tier {
 public:
  /// Counts the copies, from 1.
  using Ticket = Index;

  virtual ~Tier() = default;

  /// Addresses, slots and sizes are multiples of this.
  virtual Bytes alignment() const = 0;
  virtual Ticket store(std::span<const std::byte> from, Bytes slot) = 0;
  virtual Ticket load(Bytes slot, std::span<std::byte> into) = 0;
  /// The same from a source, which must outlive the copy.
  virtual Ticket load(const Source& source, Bytes offset, std::span<std::byte> into) = 0;
  /// Returns when that copy and all before it are done. Throws Error if one of them failed.
  virtual void wait(Ticket ticket) = 0;
};

/// What direct I/O needs on any common disk.
inline constexpr Bytes disk_alignment = 4 * kib;

/// Throws InputError unless `folder`, which need not exist yet, is on a disk with `size` bytes
/// free. Returns how many are.
Bytes check_tier_folder(const std::filesystem::path& folder, Bytes size);

/// The bytes that its disk writes or reads in a second, from a moment's trial with a `buffer` of
/// that size. It leaves nothing behind.
double measure_disk(const std::filesystem::path& folder, Bytes buffer);

/// A private file in `folder` that has no name, so it ends with the process however that ends. Its
/// space is reserved at once, and its bytes bypass the page cache.
std::unique_ptr<Tier> disk_tier(const std::filesystem::path& folder, Bytes size);

}  // namespace snug
