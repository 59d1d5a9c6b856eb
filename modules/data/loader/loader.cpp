module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <optional>
#include <span>

module snug.loader;

namespace snug::data {

Bytes Loader::buffer_bytes(const SampleFormat& format, Index ahead) {
  return checked_multiply(format.bytes(), ahead);
}

Loader::Loader(const Dataset& dataset, const SampleFormat& format, const Options& options)
    : dataset_(dataset),
      shuffle_(options.shuffle),
      rank_info_(options.rank_info),
      format_(format),
      slots_(options.ahead),
      first_(rank_info_.dealt(0, options.start.number(dataset.size()))),
      ring_(buffer_bytes(format, slots_)),
      reader_([this](std::size_t job) { read_ahead(static_cast<Index>(job)); }, slots_ > 0) {
  reader_.release(slots_);
}

void Loader::pin() const {
  if (slots_ > 0) ring_.lock();
}

Index Loader::index_of(Index number) const {
  const auto [epoch, sample] =
      Position::of((first_ + number) * rank_info_.ranks + rank_info_.rank, dataset_.size());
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

std::byte* Loader::slot(Index number) const {
  return ring_.bytes().data() + number % slots_ * format_.bytes();
}

void Loader::read_ahead(Index number) const {
  const auto& [input, target] = format_;
  dataset_.read(index_of(number), {slot(number), input.shape, input.dtype()},
                {slot(number) + input.bytes(), target.shape, target.dtype()});
}

void Loader::take(const TensorView& inputs, const TensorView& targets) {
  const Index rows = inputs.shape[0];
  if (slots_ == 0) {
    for (Index row = 0; row < rows; ++row)
      dataset_.read(index_of(next_ + row), inputs.row(row), targets.row(row));
  } else {
    if (rows > slots_) throw Error("more samples were asked for than the loader reads ahead");
    reader_.finish(next_ + rows);
    for (Index row = 0; row < rows; ++row) {
      const std::byte* const sample = slot(next_ + row);
      std::copy_n(sample, inputs.row(row).bytes(), inputs.row(row).data);
      std::copy_n(sample + format_.input.bytes(), targets.row(row).bytes(), targets.row(row).data);
    }
    reader_.release(next_ + rows + slots_);
  }
  next_ += rows;
}

}  // namespace snug::data
