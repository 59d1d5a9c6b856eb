module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

export module snug.loader;

export import snug.dataset;

export namespace snug::data {

/// A place in the endless stream of a data set's epochs.
struct Position {
  Index epoch = 1;
  Index sample = 0;  ///< how many of this epoch came before

  /// Counted over all epochs, of `size` samples each.
  Index number(Index size) const {
    return checked_add(checked_multiply(epoch - 1, size), std::min(sample, size));
  }
  static Position of(Index number, Index size) { return {number / size + 1, number % size}; }
};

/// Samples that go through the model together.
struct MicroBatch {
  Index samples = 0;
  std::optional<Index> length;     ///< the greatest of theirs, if lengths vary
  Index padding = 0;               ///< the positions by which the others fall short of it
  std::span<const Index> shifts;   ///< how much later in the stream each is, if they were sorted
  std::span<const Index> lengths;  ///< of each, likewise
};

/// Whether rows of these lengths may be too unlike for one micro-batch.
constexpr bool are_mixed(Index shortest, Index longest) { return 4 * shortest < 3 * longest; }

/// Streams samples in a seeded order. The stream does not depend on how it is cut into batches, so
/// a thread can read ahead of a schedule that has yet to choose them. Samples that vary in length
/// are sorted within their batch, the longest first, and read ahead only as far as its end.
class Loader {
 public:
  struct Options {
    Position start;
    std::optional<RandomKey> shuffle;  ///< none for the file's order
    /// Samples to read ahead, at least as many as are taken at once; 0 reads when asked.
    Index ahead = 0;
    RankInfo rank_info;  ///< it streams only the samples that are dealt to this rank
    std::optional<RandomKey> augmentation;  ///< see Dataset::draw
  };

  /// What a loader holds to read that many samples ahead.
  static Bytes buffer_bytes(const SampleFormat& format, Index ahead);

  /// The data set must outlive this.
  Loader(const Dataset& dataset, const SampleFormat& format, const Options& options);

  /// Keeps the read-ahead buffer out of swap. Throws Error if the system refuses.
  void pin() const;

  /// The next micro-batch of a batch that has `left` samples to go: `most` of them, or fewer if it
  /// `may_split` and over a quarter of their positions would be padding.
  MicroBatch next(Index left, Index most, bool may_split);
  /// Fills each row with the next sample; where lengths vary, with those that `next` gave. A fault
  /// in a sample is thrown when that sample's turn comes.
  void take(const TensorView& inputs, const TensorView& targets);

 private:
  // This rank's samples are numbered from the loader's start.

  /// Where the sample is in the data set.
  Index index_of(Index number) const;
  Position position_of(Index number) const;
  void read(Index number, const TensorView& input, const TensorView& target) const;
  void sort_next(Index count);
  void release();
  std::byte* slot(Index number) const;
  void read_ahead(Index number) const;

  const Dataset& dataset_;
  std::optional<RandomKey> shuffle_;
  std::optional<RandomKey> augmentation_;
  RankInfo rank_info_;
  SampleFormat format_;
  Index slots_;
  Index first_;  ///< how many samples this rank had before the start, over all epochs
  Index next_ = 0;
  bool lengths_vary_;
  // The samples that were sorted last.
  Index first_sorted_ = 0;
  std::vector<Index> lengths_;
  std::vector<Index> shifts_;
  Arena ring_;
  Worker reader_;
};

}  // namespace snug::data
