// The processes that train together, and what they exchange. Every sum has an order that depends
// only on their number.
module;
#include <array>
#include <cstddef>
#include <exception>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.ranks;

export import snug.core;

export namespace snug {

/// How bytes get from one rank to another. One thread at a time uses it.
class RankLink {
 public:
  struct Place {
    RankInfo rank_info;
    int host = 0;             ///< the lowest rank that shares its memory
    bool any_thread = false;  ///< else only the thread that opened it may use it
  };

  virtual ~RankLink() = default;
  virtual Place place() const = 0;
  /// Sends and receives at once. An empty side is left out.
  virtual void exchange(std::span<const std::byte> sent, int to, std::span<std::byte> received,
                        int from) = 0;
  /// Every rank's `own`, by rank.
  virtual void gather(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  /// Ends every rank.
  virtual void abort(int status) = 0;
};

struct RankFailure {
  int rank = 0;
  int status = 0;    ///< as the command's exit status
  Bytes amount = 0;  ///< of several failures, that with the most is the one to report
  int count = 0;     ///< of the ranks that failed
};

/// Another rank failed, and reports the cause itself.
class RankFailed : public Error {
 public:
  explicit RankFailed(RankFailure what)
      : Error("rank " + std::to_string(what.rank) + " failed, and has the cause"), failure(what) {}

  RankFailure failure;
};

/// All ranks must make the same calls in the same order. Alone, a process needs no link.
class Ranks {
 public:
  using Numbers = std::array<double, 3>;
  /// Tensors that travel together. Each rank owns its slice of each.
  using Bucket = std::span<const std::span<float>>;

  explicit Ranks(std::unique_ptr<RankLink> link = nullptr);

  RankInfo rank_info() const { return place_.rank_info; }
  bool alone() const { return place_.rank_info.ranks == 1; }
  bool leads() const { return place_.rank_info.rank == 0; }
  int host() const { return place_.host; }
  int on_host() const { return on_host_; }
  bool allows_threads() const { return place_.any_thread; }
  /// A bound on what the link may yet add to the resident size.
  Bytes growth() const;

  // Each of these is a meeting, and throws RankFailed if a rank comes to it through `fail`.

  /// By rank. It lasts until the next meeting.
  std::span<const Numbers> gather(Numbers own = {});
  Numbers sum(Numbers own);
  Numbers most(Numbers own);
  bool any(bool own) { return most({own ? 1.0 : 0.0})[0] > 0; }
  /// Rank 0's.
  std::string broadcast(std::string text);

  /// Takes the place of this rank's next meeting. Returns the failure to report.
  RankFailure fail(int status, Bytes amount = 0);

  // Between meetings no rank can say that it failed, so there, call these `in_lockstep`.

  /// Leaves each slice's sum with its owner, and partial sums in the other slices.
  void reduce_scatter(Bucket bucket);
  /// The same sums for a `piece` of a tensor of `elements`, which starts at number `first`.
  void reduce_scatter(std::span<float> piece, Index first, Index elements);
  /// Gives every rank each owner's slice.
  void all_gather(Bucket bucket);
  void broadcast(std::span<std::byte> bytes);
  void send(std::span<const std::byte> bytes, int to);
  /// Gives them to `take`, a piece at a time.
  void receive(Bytes count, int from, const std::function<void(std::span<const std::byte>)>& take);

  /// If `body` throws, the others would wait for ever, so it ends them all.
  template <class Body>
  void in_lockstep(const Body& body) {
    try {
      body();
    } catch (const RankFailed&) {
      throw;
    } catch (const std::exception& error) {
      if (!alone()) abort(error);
      throw;
    }
  }
  [[noreturn]] void abort(const std::exception& cause);

 private:
  /// Large enough to hide a network's latency, and small enough for a cache.
  static constexpr Bytes piece_bytes = 512 * kib;

  /// Which of a tensor's elements a rank owns, by their number.
  using SliceOf = std::function<Slice(RankInfo, Index)>;

  struct Record {
    Numbers numbers;
    Bytes amount;
    Bytes status;
  };

  std::optional<RankFailure> meet(const Record& own);
  /// One step of the ring: it passes one slice on, and takes in that of the rank before.
  void pass_on(Bucket bucket, const SliceOf& slice_of, int owner, bool adds);

  std::unique_ptr<RankLink> link_;
  RankLink::Place place_;
  int on_host_ = 1;
  std::vector<Record> records_;
  std::vector<Numbers> numbers_;
  std::vector<float> outbox_;
  std::vector<float> inbox_;
};

}  // namespace snug
