module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.arrays;

namespace snug::data {
namespace {

std::vector<Index> without_ones(const Shape& shape) {
  std::vector<Index> extents(shape.extents().begin(), shape.extents().end());
  std::erase(extents, 1);
  return extents;
}

/// Flattening and unflattening are safe. Anything else, such as [32, 32, 3] for [3, 32, 32], would
/// scramble the values.
bool reads_as(const Shape& stored, const Shape& wanted) {
  const auto from = without_ones(stored);
  const auto to = without_ones(wanted);
  return stored.elements() == wanted.elements() &&
         (from == to || from.size() == 1 || to.size() == 1);
}

/// The inputs or the targets.
class Column {
 public:
  Column(Array array, Field field, bool is_target, float scale)
      : array_(std::move(array)), field_(field), is_target_(is_target), scale_(scale) {
    const Shape& shape = array_.shape();
    if (shape.rank() == 0 || shape[0] == 0) throw InputError(array_.name() + " has no rows");
    if (!reads_as(shape.without_front(), field.shape))
      throw InputError(std::format(
          "{} has shape {}, but the model needs {} of shape {}", array_.name(), to_string(shape),
          is_target ? "targets" : "inputs", to_string(field.shape.with_front(shape[0]))));
    if (field.ids > 0) for_ids(0, shape.elements(), [](Index, std::int32_t) {});
  }

  Index rows() const { return array_.shape()[0]; }
  const std::string& name() const { return array_.name(); }

  void read(Index row, const TensorView& out) const {
    if (field_.ids > 0) {
      for_ids(row * width_, width_,
              [&](Index i, std::int32_t id) { out.as<std::int32_t>()[i] = id; });
      return;
    }
    const std::span values(out.floats(), width_);
    array_.read(row * width_, values, scale_);
    // Counted rather than searched for, which lets the compiler use vectors.
    if (std::ranges::count_if(values, [](float value) { return std::isfinite(value); }) != width_)
      throw InputError(std::format(
          "{}: row {} (from 0) holds a value that is not finite (NaN or infinity)", name(), row));
  }

 private:
  template <class Take>
  void for_ids(Index first, Index count, Take take) const {
    std::array<double, 1024> buffer;
    for (Index done = 0; done < count;) {
      const auto chunk = std::span(buffer).first(std::min(std::ssize(buffer), count - done));
      array_.read(first + done, chunk);
      for (const double value : chunk) {
        const bool valid =
            value >= 0 && value < static_cast<double>(field_.ids) && value == std::floor(value);
        if (!valid && (!is_target_ || value != ignored_target))
          throw InputError(std::format(
              "{}: row {} (from 0) holds {}, but the model's {} are the whole numbers 0 to {}",
              name(), (first + done) / width_, value, is_target_ ? "classes" : "tokens",
              field_.ids - 1));
        take(done++, static_cast<std::int32_t>(value));
      }
    }
  }

  Array array_;
  Field field_;
  Index width_ = field_.shape.elements();
  bool is_target_;
  float scale_;
};

class Arrays final : public Dataset {
 public:
  Arrays(Column inputs, std::optional<Column> targets)
      : inputs_(std::move(inputs)), targets_(std::move(targets)) {
    if (targets_ && inputs_.rows() != targets_->rows())
      throw InputError(std::format("{} has {} rows, but {} has {}", inputs_.name(), inputs_.rows(),
                                   targets_->name(), targets_->rows()));
  }

  Index size() const override { return inputs_.rows(); }
  void read(Index index, const TensorView& input, const TensorView& target) const override {
    inputs_.read(index, input);
    if (targets_) targets_->read(index, target);
  }

 private:
  Column inputs_;
  std::optional<Column> targets_;
};

/// Transformers takes a copy of the inputs as its labels, and shifts them itself.
void refuse_unshifted(const Dataset& rows, const SampleFormat& format, const std::string& name) {
  const Sample sample(format);
  const std::span inputs(sample.input.as<std::int32_t>(), sample.input.elements());
  const std::span targets(sample.target.as<std::int32_t>(), sample.target.elements());
  bool could_be_shifted = true;
  for (Index row = 0; row < rows.size(); ++row) {
    rows.read(row, sample.input, sample.target);
    for (std::size_t i = 0; i < targets.size(); ++i) {
      if (targets[i] == ignored_target) continue;
      if (targets[i] != inputs[i]) return;
      if (i + 1 < inputs.size() && targets[i] != inputs[i + 1]) could_be_shifted = false;
    }
  }
  if (!could_be_shifted)
    throw InputError(name +
                     ": the targets equal the inputs, so the model would learn to copy. Each must "
                     "be the next token: save ids[:, :-1] as the inputs and labels[:, 1:] as the "
                     "targets");
}

}  // namespace

DatasetPtr array_dataset(Array inputs, std::optional<Array> targets, float scale,
                         const SampleFormat& format) {
  Column first(std::move(inputs), format.input, false, scale);
  std::optional<Column> second;
  if (targets) second.emplace(std::move(*targets), format.target, true, 1.0F);
  const bool is_text = second && format.input.ids > 0 && format.input.shape == format.target.shape;
  const std::string name = second ? second->name() : "";
  DatasetPtr rows = std::make_shared<Arrays>(std::move(first), std::move(second));
  if (is_text) refuse_unshifted(*rows, format, name);
  return rows;
}

}  // namespace snug::data
