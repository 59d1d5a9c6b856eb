module;
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <format>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

module snug.os;

namespace snug {
namespace {

class DiskTier final : public Tier {
 public:
  explicit DiskTier(File file) : file_(std::move(file)) {}

  ~DiskTier() override {
    change([&] { closing_ = true; });
    worker_.join();
  }

  Bytes alignment() const override { return disk_alignment; }
  Ticket store(std::span<const std::byte> from, Bytes slot) override {
    return enqueue({.slot = slot, .from = from});
  }
  Ticket load(Bytes slot, std::span<std::byte> into) override {
    return enqueue({.slot = slot, .into = into});
  }

  void wait(Ticket ticket) override {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return done_ >= ticket || failure_ != nullptr; });
    if (failure_) std::rethrow_exception(failure_);
  }

 private:
  struct Copy {
    Bytes slot = 0;
    std::span<const std::byte> from;
    std::span<std::byte> into;
  };

  template <class Change>
  void change(Change apply) {
    {
      const std::scoped_lock lock(mutex_);
      apply();
    }
    changed_.notify_one();
  }

  Ticket enqueue(const Copy& copy) {
    wait(asked_ + 1 - std::ssize(queue_));
    change([&] { queue_[asked_++ % queue_.size()] = copy; });
    return asked_;
  }

  void work() try {
    for (std::unique_lock lock(mutex_);; lock.lock()) {
      changed_.wait(lock, [&] { return done_ < asked_ || closing_; });
      if (closing_) return;
      const Copy copy = queue_[done_ % queue_.size()];
      lock.unlock();
      file_.write(copy.slot, copy.from);
      file_.read(copy.slot, copy.into);
      change([&] { ++done_; });
    }
  } catch (const Error& error) {
    change([&] { failure_ = std::make_exception_ptr(Error(error.what())); });
  }

  File file_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::array<Copy, 256> queue_;
  Ticket asked_ = 0;
  Ticket done_ = 0;
  bool closing_ = false;
  std::exception_ptr failure_;
  std::thread worker_{[this] { work(); }};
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
