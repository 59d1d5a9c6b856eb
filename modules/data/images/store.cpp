module;
#include <algorithm>
#include <atomic>
#include <cstdint>
#include <format>
#include <future>
#include <limits>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.images;

import :codecs;
import :folders;
import :picture;
import :store;

namespace snug::data {
namespace {

/// The code of the codecs, and of reading pictures.
constexpr Bytes library_bytes = 1536 * kib;
/// A thread's stack and heap, and a decoder's tables.
constexpr Bytes thread_bytes = 256 * kib;
/// Enough for a camera's picture, so that few have to wait for their turn alone.
constexpr Bytes least_share = 4 * mib;

/// The first few by their order, whichever thread finds them.
class Faults {
 public:
  void add(Index picture, std::string message) {
    const std::scoped_lock lock(mutex_);
    ++count_;
    first_.emplace(picture, std::move(message));
    if (std::ssize(first_) > most_named) first_.erase(first_.rbegin()->first);
  }

  void throw_if_any() const {
    if (count_ == 0) return;
    if (count_ == 1) throw InputError(first_.begin()->second);
    std::string message = std::format("{} pictures cannot be used:", count_);
    for (const auto& [picture, fault] : first_) message += "\n  " + fault;
    if (count_ > most_named) message += std::format("\n  and {} more", count_ - most_named);
    throw InputError(message);
  }

 private:
  static constexpr Index most_named = 20;

  std::mutex mutex_;
  std::map<Index, std::string> first_;
  Index count_ = 0;
};

/// Threads share the memory equally. A picture that needs more than a share waits until they are
/// done, so what is refused does not depend on how many there are.
class Decoding {
 public:
  Decoding(std::span<const std::string> files, const Frame& frame, const ImageOptions& options,
           File& store)
      : files_(files),
        frame_(frame),
        options_(options),
        store_(store),
        memory_(options.most_memory.value_or(std::numeric_limits<Bytes>::max())),
        is_settled_(files.size()) {}

  void run() {
    const Bytes shared = memory_ - library_bytes;
    const Index threads = std::min({Index{options_.threads}, shared / least_share, size()});
    if (threads > 1) {
      std::vector<std::future<void>> others;
      for (Index thread = 1; thread < threads; ++thread)
        others.push_back(std::async(std::launch::async, &Decoding::work, this, shared / threads));
      work(shared / threads);
      for (std::future<void>& other : others) other.get();
      release_free_memory();
    }
    for (Index index = 0; index < size(); ++index)
      if (is_settled_[index] == 0) settle(index, shared, true);
    faults_.throw_if_any();
  }

 private:
  Index size() const { return std::ssize(files_); }

  void work(Bytes share) try {
    for (Index index = next_++; index < size(); index = next_++) settle(index, share, false);
  } catch (...) {
    next_ = size();
    throw;
  }

  void settle(Index index, Bytes share, bool is_last_try) {
    std::vector<std::uint8_t> pixels;
    Bytes needed = 0;
    try {
      Picture picture(codecs_, files_[index], options_.transform, frame_);
      needed = picture.bytes() + thread_bytes;
      if (needed > share && !is_last_try) return;
      if (needed > share) refuse(picture.header(), needed + library_bytes);
      pixels = std::move(picture).decode();
    } catch (const InputError& error) {
      faults_.add(index, std::format("{}: {}", printable(files_[index]), error.what()));
    }
    store_.write(index * frame_.bytes(), std::as_bytes(std::span(pixels)));
    is_settled_[index] = 1;
    // Or the heap could keep its blocks while the next picture takes others.
    if (needed > share / 4) release_free_memory();
  }

  [[noreturn]] void refuse(const PictureHeader& header, Bytes needed) const {
    throw InputError(std::format(
        "this {} of {} x {} pixels needs {} ({} bytes) to be decoded, but {} is left for that; "
        "raise the budget{}",
        header.held_whole ? header.held_whole : "picture", header.width, header.height,
        format_bytes(needed), needed, format_bytes(std::max<Bytes>(memory_, 0)),
        header.held_whole ? ", or save it smaller or as a baseline JPEG" : ""));
  }

  Codecs codecs_;
  std::span<const std::string> files_;
  const Frame& frame_;
  const ImageOptions& options_;
  File& store_;
  Bytes memory_;
  std::vector<std::uint8_t> is_settled_;  ///< not bits, since threads write to it
  std::atomic<Index> next_ = 0;
  Faults faults_;
};

}  // namespace

File store_pictures(std::span<const std::string> files, const std::string& name, const Frame& frame,
                    const ImageOptions& options) {
  File store = File::temporary(name);
  store.reserve(std::ssize(files) * frame.bytes());
  Decoding(files, frame, options, store).run();
  release_free_memory();
  return store;
}

}  // namespace snug::data
