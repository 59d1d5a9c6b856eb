module;
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

module snug.os;

namespace snug {

Worker::Worker(std::function<void(std::size_t)> work, bool threaded) : work_(std::move(work)) {
  if (threaded) thread_ = std::thread([this] { serve(); });
}

Worker::~Worker() {
  {
    const std::scoped_lock lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Worker::restart() {
  const std::scoped_lock lock(mutex_);
  released_ = done_ = 0;
  fault_ = nullptr;
}

void Worker::release(std::size_t count) {
  if (count <= released_) return;
  {
    const std::scoped_lock lock(mutex_);
    released_ = count;
  }
  changed_.notify_all();
}

void Worker::finish(std::size_t count) {
  release(count);
  if (!thread_.joinable()) {
    while (done_ < count) work_(done_++);
    return;
  }
  std::unique_lock lock(mutex_);
  awaited_ = count;
  changed_.wait(lock, [&] { return done_ >= count || fault_; });
  if (done_ < count) std::rethrow_exception(fault_);
}

void Worker::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return closing_ || (done_ < released_ && !fault_); });
    if (closing_) return;
    const std::size_t job = done_;
    std::exception_ptr fault;
    lock.unlock();
    try {
      work_(job);
    } catch (...) {
      fault = std::current_exception();
    }
    lock.lock();
    fault_ = fault;
    if (fault || ++done_ == awaited_) changed_.notify_all();
  }
}

}  // namespace snug
