module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.loader;

namespace snug::data {

/// The samples that are sorted together. A validation set is one batch, so this keeps the memory
/// flat.
constexpr Index most_sorted = 4096;

Bytes Loader::buffer_bytes(const SampleFormat& format, Index ahead) {
  return checked_multiply(format.bytes(), ahead);
}

Loader::Loader(const Dataset& dataset, const SampleFormat& format, const Options& options)
    : dataset_(dataset),
      shuffle_(options.shuffle),
      augmentation_(options.augmentation),
      rank_info_(options.rank_info),
      format_(format),
      slots_(options.ahead),
      first_(rank_info_.dealt(0, options.start.number(dataset.size()))),
      lengths_vary_(dataset.length(0).has_value()),
      ring_(buffer_bytes(format, slots_)),
      reader_([this](std::size_t job) { read_ahead(static_cast<Index>(job)); }, slots_ > 0) {
  if (lengths_vary_)  // so that a step allocates nothing
    for (std::vector<Index>* list : {&lengths_, &shifts_}) list->reserve(most_sorted);
  release();
}

void Loader::pin() const {
  if (slots_ > 0) ring_.lock();
}

Position Loader::position_of(Index number) const {
  if (!shifts_.empty()) number += shifts_[number - first_sorted_];
  return Position::of((first_ + number) * rank_info_.ranks + rank_info_.rank, dataset_.size());
}

Index Loader::index_of(Index number) const {
  const auto [epoch, sample] = position_of(number);
  return shuffle_ ? Order(dataset_.size(), shuffle_->fork(epoch))[sample] : sample;
}

void Loader::read(Index number, const TensorView& input, const TensorView& target) const {
  const Index index = index_of(number);
  if (augmentation_)
    dataset_.draw(index, augmentation_->fork(position_of(number).epoch).fork(index), input, target);
  else
    dataset_.read(index, input, target);
}

void Loader::sort_next(Index count) {
  first_sorted_ = next_;
  shifts_.clear();
  lengths_.resize(count);
  for (Index i = 0; i < count; ++i) lengths_[i] = *dataset_.length(index_of(next_ + i));
  shifts_.resize(count);
  std::iota(shifts_.begin(), shifts_.end(), 0);
  // In the same pieces whether or not the batch may be split, since the order is that of the sums.
  for (Index first = 0; first < count; first += most_sorted) {
    const Index size = std::min(most_sorted, count - first);
    std::ranges::sort(std::span(shifts_).subspan(first, size), {},
                      [&](Index i) { return std::pair(-lengths_[i], i); });
    std::ranges::sort(std::span(lengths_).subspan(first, size), std::greater());
  }
  for (Index i = 0; i < count; ++i) shifts_[i] -= i;
  release();
}

MicroBatch Loader::next(Index left, Index most, bool may_split) {
  if (!lengths_vary_) return {std::min(left, most)};
  if (next_ == first_sorted_ + std::ssize(lengths_))
    sort_next(may_split ? std::min(left, most_sorted) : left);

  auto lengths = std::span(lengths_).subspan(next_ - first_sorted_);
  lengths = lengths.first(std::min(most, std::ssize(lengths)));
  const Index longest = std::ranges::max(lengths);
  MicroBatch part{.length = longest};
  for (; part.samples < std::ssize(lengths); ++part.samples) {
    const Index padding = part.padding + longest - lengths[part.samples];
    if (may_split && 4 * padding > (part.samples + 1) * longest) break;
    part.padding = padding;
  }
  part.shifts = std::span(shifts_).subspan(next_ - first_sorted_, part.samples);
  part.lengths = lengths.first(part.samples);
  return part;
}

void Loader::release() {
  if (slots_ == 0) return;
  const Index end = next_ + slots_;
  reader_.release(lengths_vary_ ? std::min(end, first_sorted_ + std::ssize(lengths_)) : end);
}

std::byte* Loader::slot(Index number) const {
  return ring_.bytes().data() + number % slots_ * format_.bytes();
}

void Loader::read_ahead(Index number) const {
  const auto& [input, target] = format_;
  read(number, {slot(number), input.shape, input.dtype()},
       {slot(number) + input.bytes(), target.shape, target.dtype()});
}

void Loader::take(const TensorView& inputs, const TensorView& targets) {
  const Index rows = inputs.shape[0];
  if (slots_ == 0) {
    for (Index row = 0; row < rows; ++row) read(next_ + row, inputs.row(row), targets.row(row));
  } else {
    if (rows > slots_) throw Error("more samples were asked for than the loader reads ahead");
    reader_.finish(next_ + rows);
    for (Index row = 0; row < rows; ++row) {
      const std::byte* const sample = slot(next_ + row);
      std::copy_n(sample, inputs.row(row).bytes(), inputs.row(row).data);
      std::copy_n(sample + format_.input.bytes(), targets.row(row).bytes(), targets.row(row).data);
    }
  }
  next_ += rows;
  release();
}

}  // namespace snug::data
