module;
#include <array>
#include <cstddef>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>

export module snug.os:file;

import snug.core;

export namespace snug {

/// Absolute, and with its links followed as far as it exists.
std::filesystem::path resolved(const std::filesystem::path& path);
/// Compares two resolved paths. A path is within itself.
bool is_within(const std::filesystem::path& inner, const std::filesystem::path& outer);

/// A file that is read by position and never mapped, so that it adds nothing to the resident size.
class File {
 public:
  /// Throws InputError if `path` is no readable file.
  static File open(const std::filesystem::path& path);
  /// For appending, after the first `kept` bytes of any file that is there.
  static File create(const std::filesystem::path& path, Bytes kept = 0);
  /// Holds a folder against others who ask likewise, until this or the process ends. None if
  /// another holds it.
  static std::optional<File> lock_folder(const std::filesystem::path& path);
  /// A private file in `folder` that vanishes with the process. Messages call it `name`.
  static File nameless(const std::filesystem::path& folder, std::string name);
  /// One of those in `temporary_folder`, as a working copy of `name`.
  static File temporary(std::string name);

  /// Calls `fill` on a PendingFile, and publishes it.
  static void replace(const std::filesystem::path& path, const std::function<void(File&)>& fill);

  /// Makes a folder and any that are missing above it, and puts them on disk.
  static void create_folder(const std::filesystem::path& path);

  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), name_(std::move(other.name_)) {}
  File& operator=(File&& other) noexcept {
    std::swap(descriptor_, other.descriptor_);
    std::swap(name_, other.name_);
    return *this;
  }
  ~File();

  const std::string& name() const { return name_; }
  Bytes size() const;
  /// Its size, and the second and nanosecond at which it was last written.
  using Version = std::array<Index, 3>;
  Version version() const;
  /// Throws InputError if the file ends first.
  void read(Bytes offset, std::span<std::byte> into) const;
  /// Gives `take` the whole file, a part at a time.
  void read_all(const std::function<void(std::span<const std::byte>)>& take) const;
  void append(std::span<const std::byte> bytes);
  void append(const std::string& text) { append(std::as_bytes(std::span(text))); }
  void write(Bytes offset, std::span<const std::byte> bytes);
  /// Takes the disk space for `size` bytes now, where the file system can.
  void reserve(Bytes size);
  /// From now on, offsets, addresses and sizes must be multiples of the disk's block.
  void bypass_cache();
  /// Returns when all that was appended is on disk.
  void sync() const;

 private:
  friend class PendingFile;

  static File open_folder(const std::filesystem::path& path);

  File(int descriptor, std::string name) : descriptor_(descriptor), name_(std::move(name)) {}

  int descriptor_;
  std::string name_;
};

/// A new file that takes the place of `path` only when it is whole and on disk. Until then it is
/// `path`.partial, which is removed if it never is.
class PendingFile {
 public:
  explicit PendingFile(std::filesystem::path path);
  PendingFile(const PendingFile&) = delete;
  ~PendingFile();

  File& file() { return file_; }
  void publish();

 private:
  std::filesystem::path path_;
  File file_;
  bool published_ = false;
};

/// What holds the files of an existing folder, such as "tmpfs", if that is memory. `mounts` lists
/// the file systems.
std::optional<std::string> memory_behind(const std::filesystem::path& folder,
                                         const std::filesystem::path& mounts = "/proc/self/mounts");

/// The first of TMPDIR, /var/tmp and the working directory that is on a disk and can be written.
/// Throws InputError if none is.
std::filesystem::path temporary_folder();

/// What `ulimit -f` allows, if it is set.
std::optional<Bytes> largest_file();

}  // namespace snug
