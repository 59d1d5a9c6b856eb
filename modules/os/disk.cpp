module;
#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <mntent.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module snug.os;

namespace snug {
namespace {

namespace fs = std::filesystem;

struct Mount {
  std::string device;
  std::string type;
  std::string upper;  ///< where an overlay keeps what is written to it
};

/// Of those above the folder, the latest that is the nearest.
Mount mount_of(const fs::path& folder, const fs::path& mounts) {
  const std::unique_ptr<FILE, int (*)(FILE*)> table(setmntent(mounts.c_str(), "re"), endmntent);
  Mount found;
  std::size_t nearest = 0;
  std::vector<char> line(16384);
  for (mntent entry{};
       table && getmntent_r(table.get(), &entry, line.data(), static_cast<int>(line.size()));) {
    const fs::path point = entry.mnt_dir;
    if (point.native().size() < nearest || !is_within(folder, point)) continue;
    nearest = point.native().size();
    found = {entry.mnt_fsname, entry.mnt_type};
    if (const char* option = hasmntopt(&entry, "upperdir")) {
      const std::string_view rest = std::string_view(option).substr(sizeof "upperdir");
      found.upper = rest.substr(0, rest.find(','));
    }
  }
  return found;
}

/// A file on a disk has extents, and an overlay passes the question on.
bool lacks_extents(const fs::path& folder) {
  const int file = open(folder.c_str(), O_RDWR | O_TMPFILE | O_EXCL | O_CLOEXEC, 0600);
  if (file < 0) return false;
  fiemap request{};
  request.fm_length = 1;
  const bool lacks = ioctl(file, FS_IOC_FIEMAP, &request) != 0 && errno == EOPNOTSUPP;
  close(file);
  return lacks;
}

}  // namespace

std::optional<std::string> memory_behind(const fs::path& folder, const fs::path& mounts) {
  std::error_code hidden;
  Mount mount = mount_of(fs::canonical(folder, hidden), mounts);
  std::string layer;
  if (mount.type == "overlay") {
    const fs::path upper = fs::canonical(mount.upper, hidden);  // a container cannot see it
    if (hidden) return lacks_extents(folder) ? std::optional("an overlay on memory") : std::nullopt;
    mount = mount_of(upper, mounts);
    layer = "an overlay on ";
  }
  for (const char* type : {"tmpfs", "ramfs", "devtmpfs", "rootfs", "hugetlbfs"})
    if (mount.type == type) return layer + type;
  if (mount.device.starts_with("/dev/zram")) return layer + "zram";
  if (mount.device.starts_with("/dev/ram")) return layer + "a RAM disk";
  return std::nullopt;
}

fs::path temporary_folder() {
  std::vector<fs::path> folders{"/var/tmp", "."};  // not /tmp, which is often memory
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is written before any thread starts.
  if (const char* chosen = std::getenv("TMPDIR"); chosen && *chosen != '\0') {
    if (access(chosen, W_OK) != 0) return chosen;  // whose error is the one to report
    folders.insert(folders.begin(), chosen);
  }
  std::string faults;
  for (const fs::path& folder : folders) {
    const auto memory = memory_behind(folder);
    if (!memory && access(folder.c_str(), W_OK) == 0) return folder;
    faults += std::format("; {} is {}", fs::absolute(folder).lexically_normal().string(),
                          memory ? "on " + *memory : "not writable");
  }
  throw InputError("a temporary file needs a disk, since memory is budgeted" + faults +
                   "; set TMPDIR to a folder on a disk");
}

std::optional<Bytes> largest_file() {
  rlimit limit{};
  if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return static_cast<Bytes>(limit.rlim_cur);
}

}  // namespace snug
