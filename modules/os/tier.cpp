module;
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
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
  void wait(Ticket ticket) override { worker_.finish(std::max<Ticket>(ticket, 0)); }

 private:
  struct Copy {
    Bytes slot = 0;
    std::span<const std::byte> from;
    std::span<std::byte> into;
  };

  Ticket enqueue(const Copy& copy) {
    wait(asked_ + 1 - std::ssize(queue_));
    queue_[asked_++ % queue_.size()] = copy;
    worker_.release(asked_);
    return asked_;
  }

  void make(const Copy& copy) try {
    file_.write(copy.slot, copy.from);
    file_.read(copy.slot, copy.into);
  } catch (const InputError& error) {
    throw Error(error.what());  // the file is not the user's
  }

  File file_;
  std::array<Copy, 256> queue_;
  Ticket asked_ = 0;
  Worker worker_{[this](std::size_t job) { make(queue_[job % queue_.size()]); }, /*threaded=*/true};
};

}  // namespace

void check_tier_folder(const std::filesystem::path& folder, Bytes size) {
  const auto fault = [&](const std::string& what) {
    return InputError(std::format("cannot offload to {}: {}", folder.string(), what));
  };
  std::filesystem::path nearest = std::filesystem::absolute(folder);
  struct statfs disk{};
  for (; statfs((nearest / ".").c_str(), &disk) != 0; nearest = nearest.parent_path())
    if (errno != ENOENT) throw fault(std::generic_category().message(errno));
  if (const auto memory = memory_behind(nearest))
    throw fault(std::format(
        "it is on {}, which keeps its files in memory, so none would be saved; choose a folder on "
        "a disk",
        *memory));
  if (access(nearest.c_str(), W_OK) != 0) throw fault(std::generic_category().message(errno));
  if (const Bytes free = static_cast<Bytes>(disk.f_bavail) * disk.f_frsize; free < size)
    throw fault(std::format("the plan needs {} there, but only {} is free", format_bytes(size),
                            format_bytes(free)));
}

std::unique_ptr<Tier> disk_tier(const std::filesystem::path& folder, Bytes size) {
  File::create_folder(folder);
  File file = File::nameless(folder, "the offload file in " + folder.string());
  file.bypass_cache();
  file.reserve(size);
  return std::make_unique<DiskTier>(std::move(file));
}

}  // namespace snug
