module;
#include <cstdint>
#include <memory>
#include <numbers>

module snug.dataset;

namespace snug::data {
namespace {

void fill(const Field& field, RandomKey key, float low, float high, const TensorView& out) {
  const Index count = out.elements();
  for (Index i = 0; i < count; ++i) {
    if (field.ids > 0)
      out.as<std::int32_t>()[i] = static_cast<std::int32_t>(key.fork(i).bits() % field.ids);
    else
      out.floats()[i] = low + (high - low) * key.fork(i).uniform();
  }
}

class Synthetic final : public Dataset {
 public:
  Synthetic(Index samples, RandomKey key, const SampleFormat& format)
      : samples_(samples), key_(key), format_(format) {}

  Index size() const override { return samples_; }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    constexpr float bound = std::numbers::sqrt3_v<float>;
    fill(format_.input, key_.fork(2 * index), -bound, bound, input);
    fill(format_.target, key_.fork(2 * index + 1), 0, 1, target);
  }

 private:
  Index samples_;
  RandomKey key_;
  SampleFormat format_;
};

}  // namespace

DatasetPtr synthetic_dataset(Index samples, RandomKey key, const SampleFormat& format) {
  return std::make_shared<Synthetic>(samples, key, format);
}

}  // namespace snug::data
