module;
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <format>
#include <memory>
#include <span>
#include <string>
#include <system_error>
#include <utility>

module snug.os;

namespace snug {
namespace {

class DiskTier final : public Tier {
 public:
  explicit DiskTier(File file) : file_(std::move(file)) {}

  Bytes alignment() const override { return disk_alignment; }
  Ticket store(std::span<const std::byte> from, Bytes slot) override {
    return enqueue({.slot = slot, .from = from});
  }
  Ticket load(Bytes slot, std::span<std::byte> into) override {
    return enqueue({.slot = slot, .into = into});
  }
  Ticket load(const Source& source, Bytes offset, std::span<std::byte> into) override {
    return enqueue({.slot = offset, .into = into, .source = &source});
  }
  void wait(Ticket ticket) override { worker_.finish(std::max<Ticket>(ticket, 0)); }

 private:
  struct Copy {
    Bytes slot = 0;
    std::span<const std::byte> from;
    std::span<std::byte> into;
    const Source* source = nullptr;
  };

  Ticket enqueue(const Copy& copy) {
    wait(asked_ + 1 - std::ssize(queue_));
    queue_[asked_++ % queue_.size()] = copy;
    worker_.release(asked_);
    return asked_;
  }

  void make(const Copy& copy) try {
    if (copy.source)
      copy.source->read(copy.slot, copy.into);
    else if (copy.into.empty())
      file_.write(copy.slot, copy.from);
    else
      file_.read(copy.slot, copy.into);
  } catch (const InputError& error) {
    throw Error(error.what());  // the input was good when the run began
  }

  File file_;
  std::array<Copy, 256> queue_;
  Ticket asked_ = 0;
  Worker worker_{[this](std::size_t job) { make(queue_[job % queue_.size()]); }, /*threaded=*/true};
};

/// The folder, or else the nearest above it that exists.
std::filesystem::path existing(const std::filesystem::path& folder) {
  std::filesystem::path nearest = std::filesystem::absolute(folder);
  while (access((nearest / ".").c_str(), F_OK) != 0 && errno == ENOENT)
    nearest = nearest.parent_path();
  return nearest;
}

File direct_file(const std::filesystem::path& place, const std::filesystem::path& folder,
                 Bytes size) {
  File file = File::nameless(place, "the offload file in " + folder.string());
  file.bypass_cache();
  if (size > 0) file.reserve(size);
  return file;
}

}  // namespace

Bytes check_tier_folder(const std::filesystem::path& folder, Bytes size) {
  const auto fault = [&](const std::string& what) {
    return InputError(std::format("cannot offload to {}: {}", folder.string(), what));
  };
  const std::filesystem::path nearest = existing(folder);
  struct statfs disk{};
  if (statfs((nearest / ".").c_str(), &disk) != 0)
    throw fault(std::generic_category().message(errno));
  if (const auto memory = memory_behind(nearest))
    throw fault(std::format(
        "it is on {}, which keeps its files in memory, so none would be saved; choose a folder on "
        "a disk",
        *memory));
  if (access(nearest.c_str(), W_OK) != 0) throw fault(std::generic_category().message(errno));
  const Bytes free = static_cast<Bytes>(disk.f_bavail) * disk.f_frsize;
  if (free < size)
    throw fault(std::format("the plan needs {} there, but only {} is free", format_bytes(size),
                            format_bytes(free)));
  return free;
}

double measure_disk(const std::filesystem::path& folder, Bytes buffer) {
  using Clock = std::chrono::steady_clock;
  constexpr Index most_blocks = 16;
  constexpr std::chrono::milliseconds patience{100};
  const Arena space(buffer);
  for (RandomKey key(0); std::byte& byte : space.bytes())  // which a disk cannot compress
    byte = static_cast<std::byte>(key.fork(&byte - space.bytes().data()).bits());
  File file = direct_file(existing(folder), folder, most_blocks * buffer);
  const Clock::time_point start = Clock::now();
  Index blocks = 0;
  for (; blocks < most_blocks && (blocks == 0 || Clock::now() - start < patience); ++blocks)
    file.write(blocks * buffer, space.bytes());
  for (Index block = 0; block < blocks; ++block) file.read(block * buffer, space.bytes());
  return static_cast<double>(2 * blocks * buffer) /
         std::chrono::duration<double>(Clock::now() - start).count();
}

std::unique_ptr<Tier> disk_tier(const std::filesystem::path& folder, Bytes size) {
  File::create_folder(folder);
  return std::make_unique<DiskTier>(direct_file(folder, folder, size));
}

}  // namespace snug
