module;
#include <algorithm>
#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>

module snug.loader;

namespace snug::data {

/// A ring of samples that one thread fills and another empties.
class Loader::ReadAhead {
 public:
  ReadAhead(const Loader& loader, const SampleFormat& format, Index slots)
      : loader_(loader), format_(format), slots_(slots), ring_(buffer_bytes(format, slots)) {}
  ReadAhead(const ReadAhead&) = delete;

  ~ReadAhead() {
    publish([&] { closing_ = true; });
    thread_.join();
  }

  const Arena& ring() const { return ring_; }

  void take(const TensorView& inputs, const TensorView& targets) {
    const Index rows = inputs.shape[0];
    if (rows > slots_) throw Error("more samples were asked for than the loader reads ahead");
    {
      std::unique_lock lock(mutex_);
      changed_.wait(lock, [&] { return filled_ >= taken_ + rows || fault_; });
      if (filled_ < taken_ + rows) std::rethrow_exception(fault_);
    }
    for (Index row = 0; row < rows; ++row) {
      std::copy_n(input(taken_ + row).data, inputs.row(row).bytes(), inputs.row(row).data);
      std::copy_n(target(taken_ + row).data, targets.row(row).bytes(), targets.row(row).data);
    }
    publish([&] { taken_ += rows; });
  }

 private:
  TensorView input(Index number) const {
    return {ring_.bytes().data() + number % slots_ * format_.bytes(), format_.input.shape,
            format_.input.dtype()};
  }
  TensorView target(Index number) const {
    return {input(number).data + format_.input.bytes(), format_.target.shape,
            format_.target.dtype()};
  }

  template <class Change>
  void publish(Change change) {
    {
      const std::scoped_lock lock(mutex_);
      change();
    }
    changed_.notify_one();
  }

  /// The end of the next run of free slots to fill; none when it is time to stop.
  std::optional<Index> wait_for_room() {
    constexpr Index longest_run = 64;  // so that neither a taker nor closing waits long
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closing_ || filled_ < taken_ + slots_; });
    if (closing_) return std::nullopt;
    return std::min(taken_ + slots_, filled_ + longest_run);
  }

  void fill() {
    Index number = filled_;
    try {
      while (const auto end = wait_for_room()) {
        for (; number < *end; ++number)
          loader_.dataset_.read(loader_.index_of(number), input(number), target(number));
        publish([&] { filled_ = number; });
      }
    } catch (...) {
      publish([&] {
        filled_ = number;
        fault_ = std::current_exception();
      });
    }
  }

  const Loader& loader_;
  SampleFormat format_;
  Index slots_;
  Arena ring_;

  std::mutex mutex_;
  std::condition_variable changed_;
  Index taken_ = loader_.next_;
  Index filled_ = taken_;
  std::exception_ptr fault_;  ///< of the sample numbered `filled_`
  bool closing_ = false;
  std::thread thread_{[this] { fill(); }};
};

Bytes Loader::buffer_bytes(const SampleFormat& format, Index ahead) {
  return checked_multiply(format.bytes(), ahead);
}

Loader::Loader(const Dataset& dataset, const SampleFormat& format, const Options& options)
    : dataset_(dataset),
      shuffle_(options.shuffle),
      rank_info_(options.rank_info),
      next_(rank_info_.dealt(0, options.start.number(dataset.size()))) {
  if (options.ahead > 0) ahead_ = std::make_unique<ReadAhead>(*this, format, options.ahead);
}

Loader::~Loader() = default;

void Loader::pin() {
  if (ahead_) ahead_->ring().lock();
}

Index Loader::index_of(Index number) const {
  const auto [epoch, sample] =
      Position::of(number * rank_info_.ranks + rank_info_.rank, dataset_.size());
  return shuffle_ ? Order(dataset_.size(), shuffle_->fork(epoch))[sample] : sample;
}

std::optional<Index> Loader::longest(Index count) const {
  Index most = 0;
  for (Index number = next_; number < next_ + count; ++number) {
    const auto length = dataset_.length(index_of(number));
    if (!length) return std::nullopt;
    most = std::max(most, *length);
  }
  return most;
}

void Loader::take(const TensorView& inputs, const TensorView& targets) {
  if (ahead_) {
    ahead_->take(inputs, targets);
  } else {
    for (Index row = 0; row < inputs.shape[0]; ++row)
      dataset_.read(index_of(next_ + row), inputs.row(row), targets.row(row));
  }
  next_ += inputs.shape[0];
}

}  // namespace snug::data
