// Sums around a ring, in place. A slice's sum starts at the rank after its owner, so MPI's choice
// of algorithm plays no part, and no buffer is larger than a piece.
module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <span>
#include <vector>

module snug.ranks;

namespace snug {
namespace {

/// Walks one rank's slices of a bucket as if they were one array.
class Cursor {
 public:
  Cursor(Ranks::Bucket bucket, const std::function<Slice(RankInfo, Index)>& slice_of,
         RankInfo owner)
      : rest_(bucket), slice_of_(slice_of), owner_(owner) {
    for (const std::span<float> tensor : bucket) left_ += slice_of(owner, std::ssize(tensor)).count;
  }

  Index left() const { return left_; }

  /// Calls `visit(run, piece)` for each run of the next elements, with its part of `piece`.
  template <class Visit>
  void advance(std::span<float> piece, Visit visit) {
    left_ -= std::ssize(piece);
    while (!piece.empty()) {
      for (; run_.empty(); rest_ = rest_.subspan(1)) {
        const auto [first, count] = slice_of_(owner_, std::ssize(rest_[0]));
        run_ = rest_[0].subspan(first, count);
      }
      const std::size_t count = std::min(run_.size(), piece.size());
      visit(run_.first(count), piece.first(count));
      run_ = run_.subspan(count);
      piece = piece.subspan(count);
    }
  }

 private:
  Ranks::Bucket rest_;
  const std::function<Slice(RankInfo, Index)>& slice_of_;
  RankInfo owner_;
  std::span<float> run_;
  Index left_ = 0;
};

}  // namespace

void Ranks::pass_on(Bucket bucket, const SliceOf& slice_of, int owner, bool adds) {
  const auto [rank, ranks] = rank_info();
  Cursor sent(bucket, slice_of, {owner % ranks, ranks});
  Cursor received(bucket, slice_of, {(owner + ranks - 1) % ranks, ranks});
  while (sent.left() > 0 || received.left() > 0) {
    const auto out = std::span(outbox_).first(std::min(sent.left(), std::ssize(outbox_)));
    const auto in = std::span(inbox_).first(std::min(received.left(), std::ssize(inbox_)));
    sent.advance(out, [](auto run, auto piece) { std::ranges::copy(run, piece.begin()); });
    link_->exchange(std::as_bytes(out), (rank + 1) % ranks, std::as_writable_bytes(in),
                    (rank + ranks - 1) % ranks);
    received.advance(in, [adds](std::span<float> run, std::span<const float> piece) {
      if (adds)
        std::ranges::transform(run, piece, run.begin(), std::plus{});
      else
        std::ranges::copy(piece, run.begin());
    });
  }
}

void Ranks::reduce_scatter(Bucket bucket) {
  const auto [rank, ranks] = rank_info();
  for (int step = 1; step < ranks; ++step)
    pass_on(bucket, &RankInfo::slice_of, rank + ranks - step, /*adds=*/true);
}

void Ranks::reduce_scatter(std::span<float> piece, Index first, Index elements) {
  const auto [rank, ranks] = rank_info();
  const SliceOf slice_of = [=](RankInfo owner, Index count) {
    return owner.slice_of(elements).within({first, count});
  };
  for (int step = 1; step < ranks; ++step)
    pass_on({&piece, 1}, slice_of, rank + ranks - step, /*adds=*/true);
}

void Ranks::all_gather(Bucket bucket) {
  const auto [rank, ranks] = rank_info();
  for (int step = 0; step + 1 < ranks; ++step)
    pass_on(bucket, &RankInfo::slice_of, rank + ranks - step, /*adds=*/false);
}

}  // namespace snug
