module;
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <format>
#include <memory>
#include <optional>
#include <utility>

module snug.dataset;

namespace snug::data {
namespace {

/// The samples at `count` positions of `order`, from `first` on; and then `more` that lie beyond
/// all of that order.
class Subset final : public Dataset {
 public:
  Subset(DatasetPtr whole, const Order& order, Index first, Index count, Index more)
      : whole_(std::move(whole)), order_(order), first_(first), count_(count), more_(more) {}

  Index size() const override { return count_ + more_; }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    whole_->read(place_of(index), input, target);
  }
  void draw(Index index, RandomKey key, const TensorView& input,
            const TensorView& target) const override {
    whole_->draw(place_of(index), key, input, target);
  }
  std::optional<Index> length(Index index) const override {
    return whole_->length(place_of(index));
  }

 private:
  Index place_of(Index index) const {
    return index < count_ ? order_[first_ + index] : order_.size() + index - count_;
  }

  DatasetPtr whole_;
  Order order_;
  Index first_;
  Index count_;
  Index more_;
};

Order order_of(const Split& split) {
  return split.seed ? Order(split.samples, RandomKey(*split.seed).fork("held out"))
                    : Order(split.samples);
}

}  // namespace

Split Split::of(Index samples, double fraction, std::optional<std::uint64_t> seed) {
  if (fraction == 0) return {};
  const Index held = std::max<Index>(std::llround(fraction * static_cast<double>(samples)), 1);
  if (held >= samples)
    throw InputError(std::format(
        "data.validation holds out all {} samples, which leaves none to train on", samples));
  return {samples, held, seed};
}

DatasetPtr Split::training(const DatasetPtr& all) const {
  if (held == 0) return all;
  return std::make_shared<Subset>(all, order_of(*this), 0, samples - held, all->size() - samples);
}

Index Split::place_of_training(Index index) const {
  return held > 0 && index < samples - held ? order_of(*this)[index] : index + held;
}

DatasetPtr Split::held_out(const DatasetPtr& all) const {
  if (held == 0) return nullptr;
  return std::make_shared<Subset>(all, order_of(*this), samples - held, held, 0);
}

}  // namespace snug::data
