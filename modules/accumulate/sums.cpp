module;
#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstddef>
#include <format>
#include <limits>
#include <memory>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.accumulate;

import snug.kernels;

namespace snug {
namespace {

std::string text_of(const Extents& shape) {
  std::string text = "[";
  for (const Index extent : shape) text += (text.size() > 1 ? ", " : "") + std::to_string(extent);
  return text + "]";
}

Index elements_of(const Extents& shape) {
  Index count = 1;
  for (const Index extent : shape) {
    if (extent < 0) throw InputError("the shape " + text_of(shape) + " has a negative extent");
    count = checked_multiply(count, extent);
  }
  return count;
}

Cpu cpu_of(const AccumulatorOptions& options) {
  const std::vector<Isa> supported = kernels::supported_isas();
  const Cpu cpu{options.threads.value_or(kernels::default_threads()),
                options.isa.value_or(supported.back())};
  if (cpu.threads < 1)
    throw InputError(std::format("an accumulator needs at least 1 thread, not {}", cpu.threads));
  if (std::ranges::count(supported, cpu.isa) == 0)
    throw InputError("this machine lacks the instruction set that was asked for");
  return cpu;
}

template <class T>
void check_shapes(std::span<const ArrayRef<T>> arrays, const std::vector<Extents>& shapes) {
  if (arrays.size() != shapes.size())
    throw InputError(
        std::format("the list of gradients has length {}, but the accumulator's has {}",
                    arrays.size(), shapes.size()));
  for (std::size_t index = 0; index < arrays.size(); ++index)
    if (arrays[index].shape != shapes[index])
      throw InputError(std::format("array {} has shape {}, but the accumulator's has {}", index,
                                   text_of(arrays[index].shape), text_of(shapes[index])));
}

template <class T>
std::vector<kernels::Strided<T>> terms_of(std::span<const ArrayRef<T>> arrays) {
  if (arrays.empty()) throw InputError("the list of gradients is empty");
  std::vector<kernels::Strided<T>> terms;
  terms.reserve(arrays.size());
  for (const ArrayRef<T>& array : arrays) {
    if (array.strides.size() != array.shape.size())
      throw InputError(std::format("array {} has shape {}, but strides {}", terms.size(),
                                   text_of(array.shape), text_of(array.strides)));
    terms.push_back({array.data, array.shape, array.strides});
  }
  return terms;
}

}  // namespace

template <Real T>
struct WeightedSums<T>::Storage {
  explicit Storage(std::vector<Extents> all) : shapes(std::move(all)) {
    Index size = 0;
    for (const Extents& shape : shapes) size = checked_add(size, elements_of(shape));
    values = {static_cast<T*>(operator new(checked_multiply(size, sizeof(T)), alignment)),
              static_cast<std::size_t>(size)};
    memory.reset(values.data());
    T* next = values.data();
    for (const Extents& shape : shapes) {
      arrays.push_back({{next, static_cast<std::size_t>(elements_of(shape))}, shape});
      next += elements_of(shape);
    }
  }

  static constexpr std::align_val_t alignment{tensor_alignment};
  struct Release {
    void operator()(T* first) const { operator delete(first, alignment); }
  };

  std::vector<Extents> shapes;
  std::unique_ptr<T, Release> memory;  ///< not zeroed: the first term is stored, not added
  std::span<T> values;
  std::vector<DenseArray<T>> arrays;
};

template <Real T>
WeightedSums<T>::WeightedSums(const AccumulatorOptions& options)
    : cpu_(cpu_of(options)), compensated_(options.compensated) {
  if (!options.shapes.empty()) allocate(options.shapes);
}

template <Real T>
void WeightedSums<T>::allocate(std::vector<Extents> shapes) {
  auto storage = std::make_shared<Storage>(std::move(shapes));
  if (compensated_) errors_.resize(storage->values.size());
  storage_ = std::move(storage);
}

template <Real T>
void WeightedSums<T>::add(std::span<const ArrayRef<T>> arrays, double weight) {
  if (std::isnan(weight) || weight < 0 || weight_ + weight > std::numeric_limits<T>::max())
    throw InputError(std::format("a weight must be finite and at least 0, not {}", weight));
  const std::vector<kernels::Strided<T>> terms = terms_of(arrays);
  if (storage_) check_shapes(arrays, storage_->shapes);

  // The memory of the last result is used again, unless that result is still held.
  if (storage_.use_count() != 1) {
    std::vector<Extents> shapes;
    shapes.reserve(arrays.size());
    for (const ArrayRef<T>& array : arrays) shapes.push_back(array.shape);
    allocate(std::move(shapes));
  }
  std::atomic_thread_fence(std::memory_order_acquire);  // it may have been held on another thread

  // What has no weight is not read: the mean gradient of no targets is NaN in most frameworks.
  if (weight < std::numeric_limits<T>::min()) return;
  kernels::add_weighted<T>(
      cpu_, terms, static_cast<T>(weight),
      {storage_->values, compensated_ ? errors_.data() : nullptr, weight_ > 0});
  weight_ += weight;
}

template <Real T>
double WeightedSums<T>::mean_norm() const {
  if (weight_ == 0) return 0;
  return std::sqrt(kernels::squared_norm<T>(cpu_, storage_->values)) / weight_;
}

template <Real T>
Gradients<T> WeightedSums<T>::take(Reduction mode) {
  if (weight_ == 0)
    std::ranges::fill(storage_->values, T{0});
  else if (mode == Reduction::Mean && weight_ != 1)
    kernels::divide(cpu_, storage_->values, static_cast<T>(weight_));
  return {{storage_, &storage_->arrays}, std::exchange(weight_, 0)};
}

template class WeightedSums<float>;
template class WeightedSums<double>;

}  // namespace snug
