module;
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>

export module snug.os:worker;

export namespace snug {

/// Does numbered jobs in order, as they are released. With a thread, it does them meanwhile.
/// One other thread may use it.
class Worker {
 public:
  Worker(std::function<void(std::size_t job)> work, bool threaded);
  Worker(const Worker&) = delete;
  ~Worker();

  /// Starts again from job 0. No job may be under way.
  void restart();
  bool has_started() const { return released_ > 0; }
  /// Lets it do the first `count` jobs.
  void release(std::size_t count);
  /// Releases them, and waits for them. A job that throws is the last that it does, and this
  /// throws the same if that job is among them.
  void finish(std::size_t count);

 private:
  void serve();

  std::function<void(std::size_t)> work_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::size_t released_ = 0;
  std::size_t awaited_ = 0;
  std::size_t done_ = 0;
  std::exception_ptr fault_;  ///< of job number `done_`
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace snug
