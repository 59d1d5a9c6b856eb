module;
#include <malloc.h>
#include <pthread.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.os;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// The number that follows the word `key` in a file, or that starts it if there is no key.
std::optional<Index> number_in(const fs::path& file, std::string_view key = {}) {
  std::ifstream stream(file);
  for (std::string word; word != key && stream >> word;) {
  }
  Index number = 0;
  return stream >> number ? std::optional(number) : std::nullopt;
}

Bytes status_bytes(std::string_view key) {
  const auto kibibytes = number_in("/proc/self/status", key);
  if (!kibibytes) throw Error("cannot measure memory: /proc/self/status is not readable");
  return *kibibytes * kib;
}

/// The folders of the process's cgroups for one controller, in v1 and v2, with their ancestors.
std::vector<fs::path> cgroup_folders(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream memberships(root / "proc/self/cgroup");
  for (std::string line; std::getline(memberships, line);) {
    std::istringstream fields(line);
    std::string id;
    std::string controllers;
    std::string path;
    std::getline(std::getline(std::getline(fields, id, ':'), controllers, ':'), path);
    const bool v1 = ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!v1 && !controllers.empty()) continue;
    folders.push_back(root / "sys/fs/cgroup" / (v1 ? controller : ""));
    for (const fs::path& part : fs::path(path).relative_path())
      folders.push_back(folders.back() / part);
  }
  return folders;
}

std::optional<Bytes> room_in(const fs::path& cgroup) {
  const bool v2 = fs::exists(cgroup / "memory.max");
  auto limit = number_in(cgroup / (v2 ? "memory.max" : "memory.limit_in_bytes"));
  // Past this one the kernel throttles the process, which is no use to a trainer either.
  if (const auto high = number_in(cgroup / "memory.high"))
    limit = std::min(*high, limit.value_or(*high));
  if (!limit) return std::nullopt;  // "max"; v1's "none" is a number too large to matter
  Bytes used = number_in(cgroup / (v2 ? "memory.current" : "memory.usage_in_bytes")).value_or(0);
  for (const std::string cache : {"active_file", "inactive_file"})  // given up on demand
    used -= number_in(cgroup / "memory.stat", v2 ? cache : "total_" + cache).value_or(0);
  return std::max<Bytes>(*limit - std::max<Bytes>(used, 0), 0);
}

std::optional<Index> cores_in(const fs::path& cgroup) {
  Index quota = number_in(cgroup / "cpu.cfs_quota_us").value_or(0);
  Index period = number_in(cgroup / "cpu.cfs_period_us").value_or(0);
  std::ifstream(cgroup / "cpu.max") >> quota >> period;
  return quota > 0 && period > 0 ? std::optional(divide_up(quota, period)) : std::nullopt;
}

Bytes stack_bytes() {
  pthread_attr_t defaults;
  std::size_t size = 0;
  pthread_attr_init(&defaults);
  pthread_attr_getstacksize(&defaults, &size);
  pthread_attr_destroy(&defaults);
  return static_cast<Bytes>(size);
}

}  // namespace

Bytes resident_bytes() { return status_bytes("VmRSS:"); }
Bytes peak_resident_bytes() { return status_bytes("VmHWM:"); }

std::optional<Bytes> address_space_left() {
  constexpr int later_threads = 3;  // they read ahead, offload, and send to other ranks
  std::optional<Bytes> least;
  for (const auto& [kind, used] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(kind, &limit) != 0 || limit.rlim_cur > INT64_MAX) continue;
    const Bytes left =
        static_cast<Bytes>(limit.rlim_cur) - status_bytes(used) - later_threads * stack_bytes();
    least = std::min(left, least.value_or(left));
  }
  return least;
}

Bytes available_bytes(const fs::path& root) {
  const auto kibibytes = number_in(root / "proc/meminfo", "MemAvailable:");
  if (!kibibytes) throw Error("cannot measure memory: /proc/meminfo is not readable");
  Bytes room = *kibibytes * kib;
  for (const fs::path& cgroup : cgroup_folders(root, "memory"))
    room = std::min(room, room_in(cgroup).value_or(room));
  return std::clamp<Bytes>(address_space_left().value_or(room), 0, room);
}

int usable_cores(const fs::path& root, Neighbours neighbours) {
  cpu_set_t allowed;
  Index cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
  cores /= neighbours.on_same_cores;
  for (const fs::path& cgroup : cgroup_folders(root, "cpu"))
    if (const auto quota = cores_in(cgroup)) cores = std::min(cores, *quota / neighbours.on_host);
  return static_cast<int>(std::max<Index>(cores, 1));
}

std::optional<int> threads_that_fit() {
  const std::optional<Bytes> left = address_space_left();
  if (!left) return std::nullopt;
  // Beside its stack, a thread has a guard and some state.
  return static_cast<int>(std::clamp<Bytes>(1 + *left / (stack_bytes() + mib), 1, INT32_MAX));
}

std::optional<int> requested_threads() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is written before any thread starts.
  const char* setting = std::getenv("OMP_NUM_THREADS");
  if (setting == nullptr) return std::nullopt;
  int threads = 0;  // of a list, the first is that of the outermost team
  if (!(std::istringstream(setting) >> threads) ||
      std::string_view(setting).find_first_not_of("0123456789, ") != std::string_view::npos)
    throw InputError(std::string("OMP_NUM_THREADS is \"") + setting +
                     "\", which is no number of threads");
  return threads > 0 ? std::optional(threads) : std::nullopt;
}

void forget_empty_thread_count() {
  // NOLINTBEGIN(concurrency-mt-unsafe): called before any thread starts.
  if (const char* setting = std::getenv("OMP_NUM_THREADS"); setting != nullptr && *setting == '\0')
    unsetenv("OMP_NUM_THREADS");
  // NOLINTEND(concurrency-mt-unsafe)
}

std::uint32_t affinity_key() {
  cpu_set_t allowed{};
  sched_getaffinity(0, sizeof allowed, &allowed);
  const std::string_view bytes(reinterpret_cast<const char*>(&allowed), sizeof allowed);
  return static_cast<std::uint32_t>(RandomKey(0).fork(bytes).bits());
}

int online_cores() { return static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN)); }

void release_free_memory() { malloc_trim(0); }

void keep_process_lean() {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): called before any thread starts.
  mallopt(M_MMAP_THRESHOLD, 256 * kib);  // naming a threshold also stops glibc from raising it
  // NOLINTNEXTLINE(concurrency-mt-unsafe): likewise.
  if (address_space_left()) mallopt(M_ARENA_MAX, 1);  // or each thread reserves 64 MiB

  // Where huge pages are the default, each stack and library buffer would round up to one.
  std::string policy;
  std::getline(std::ifstream("/sys/kernel/mm/transparent_hugepage/enabled"), policy);
  if (policy.find("[always]") == std::string::npos) return;
  constexpr unsigned long except_advised = 2;  // PR_THP_DISABLE_EXCEPT_ADVISED, since Linux 6.18
  if (prctl(PR_SET_THP_DISABLE, 1, except_advised, 0, 0) != 0)
    prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

}  // namespace snug
