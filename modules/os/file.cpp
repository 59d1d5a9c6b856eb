module;
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>
#include <vector>

module snug.os;

namespace snug {
namespace {

std::string failure(const char* verb, const std::string& name) {
  const std::string reason = std::generic_category().message(errno);
  return std::string("cannot ") + verb + " " + name + ": " + reason;
}

struct stat status_of(int descriptor, const std::string& name) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) throw Error(failure("read", name));
  return status;
}

template <class Write>
void write_all(const std::string& name, std::span<const std::byte> bytes, Write write_some) {
  while (!bytes.empty()) {
    const ssize_t put = write_some(bytes);
    if (put < 0 && errno == EINTR) continue;
    if (put < 0) throw Error(failure("write", name));
    bytes = bytes.subspan(put);
  }
}

}  // namespace

bool is_within(const std::filesystem::path& inner, const std::filesystem::path& outer) {
  return !outer.empty() && std::ranges::mismatch(outer, inner).in1 == outer.end();
}

std::filesystem::path resolved(const std::filesystem::path& path) {
  std::error_code ignored;
  const auto whole =
      std::filesystem::weakly_canonical(std::filesystem::absolute(path, ignored), ignored);
  return whole.has_filename() ? whole : whole.parent_path();
}

File File::open(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer.
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) throw InputError(failure("open", path));
  File file(descriptor, path);
  if (!S_ISREG(status_of(descriptor, file.name_).st_mode))
    throw InputError(file.name_ + " is not a regular file");
  return file;
}

File File::create(const std::filesystem::path& path, Bytes kept) {
  const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | (kept == 0 ? O_TRUNC : 0);
  const int descriptor = ::open(path.c_str(), flags, 0666);
  if (descriptor < 0) throw Error(failure("create", path));
  File file(descriptor, path);
  if (kept > 0 && ftruncate(descriptor, kept) != 0) throw Error(failure("write", path));
  return file;
}

File File::open_folder(const std::filesystem::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) throw InputError(failure("open the folder", path));
  return {descriptor, path};
}

std::optional<File> File::lock_folder(const std::filesystem::path& path) {
  File folder = open_folder(path);
  if (flock(folder.descriptor_, LOCK_EX | LOCK_NB) == 0) return folder;
  if (errno == EWOULDBLOCK) return std::nullopt;
  throw Error(failure("lock", path));
}

File File::nameless(const std::filesystem::path& folder, std::string name) {
  int descriptor = ::open(folder.c_str(), O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor < 0) {  // not every file system can do that
    std::string pattern = folder / "snug-XXXXXX";
    descriptor = mkostemp(pattern.data(), O_CLOEXEC);
    if (descriptor < 0) throw Error(failure("create", name));
    unlink(pattern.c_str());
  }
  return {descriptor, std::move(name)};
}

File File::temporary(std::string name) {
  const std::string folder = temporary_folder();
  File file = nameless(folder, "a working copy of " + name + " in " + folder + " (set TMPDIR)");
  file.name_ = std::move(name);
  return file;
}

void File::replace(const std::filesystem::path& path, const std::function<void(File&)>& fill) {
  PendingFile pending(path);
  fill(pending.file());
  pending.publish();
}

void File::create_folder(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::create_directories(path, error)) open_folder(path / "..").sync();
  if (error) throw InputError("cannot create the folder " + path.string() + ": " + error.message());
}

File::~File() {
  if (descriptor_ >= 0) close(descriptor_);
}

Bytes File::size() const { return status_of(descriptor_, name_).st_size; }

File::Version File::version() const {
  const struct stat status = status_of(descriptor_, name_);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void File::read(Bytes offset, std::span<std::byte> into) const {
  while (!into.empty()) {
    const ssize_t got = pread(descriptor_, into.data(), into.size(), offset);
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw Error(failure("read", name_));
    if (got == 0)
      throw InputError(name_ + " is truncated: it ends after " + std::to_string(size()) + " bytes");
    into = into.subspan(got);
    offset += got;
  }
}

void File::read_all(const std::function<void(std::span<const std::byte>)>& take) const {
  std::vector<std::byte> buffer(64 * kib);
  for (Bytes at = 0, end = size(); at < end; at += std::ssize(buffer)) {
    const auto chunk = std::span(buffer).first(std::min(std::ssize(buffer), end - at));
    read(at, chunk);
    take(chunk);
  }
}

void File::sync() const {
  // EINVAL: this kind of file, or of file system, has nothing to sync.
  if (fsync(descriptor_) != 0 && errno != EINVAL) throw Error(failure("write", name_));
}

// NOLINTBEGIN(readability-make-member-function-const): they change the file.
void File::append(std::span<const std::byte> bytes) {
  write_all(name_, bytes, [&](std::span<const std::byte> rest) {
    return ::write(descriptor_, rest.data(), rest.size());
  });
}

void File::write(Bytes offset, std::span<const std::byte> bytes) {
  write_all(name_, bytes, [&](std::span<const std::byte> rest) {
    return pwrite(descriptor_, rest.data(), rest.size(), offset + (rest.data() - bytes.data()));
  });
}

void File::reserve(Bytes size) {
  if (fallocate(descriptor_, 0, 0, size) != 0 &&
      (errno != EOPNOTSUPP || ftruncate(descriptor_, size) != 0))
    throw Error(failure("make room for", name_));
}

void File::bypass_cache() {
  if (fcntl(descriptor_, F_SETFL, fcntl(descriptor_, F_GETFL) | O_DIRECT) != 0)
    throw InputError(failure("use direct I/O on", name_));
}
// NOLINTEND(readability-make-member-function-const)

PendingFile::PendingFile(std::filesystem::path path)
    : path_(std::move(path)), file_(File::create(path_.string() + ".partial")) {}

PendingFile::~PendingFile() {
  if (!published_) unlink(file_.name().c_str());
}

void PendingFile::publish() {
  file_.sync();
  if (rename(file_.name().c_str(), path_.c_str()) != 0) throw Error(failure("write", path_));
  published_ = true;
  File::open_folder(std::filesystem::absolute(path_).parent_path()).sync();
}

}  // namespace snug
