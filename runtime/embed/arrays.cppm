module;
#include <concepts>
#include <initializer_list>
#include <span>
#include <type_traits>
#include <vector>

export module snug.embed:arrays;

import snug.accumulate;
import snug.core;

namespace snug {

template <class From, class To>
void convert(const void* data, Index offset, Index stride, std::span<To> out) {
  const From* first = static_cast<const From*>(data) + offset;
  for (Index i = 0; i < std::ssize(out); ++i) out[i] = static_cast<To>(first[i * stride]);
}

}  // namespace snug

export namespace snug {

/// An xtensor container or strided view of numbers, or anything else that describes its memory as
/// those do. Strides count elements.
template <class Array>
concept NumericArray = requires(const Array& array) {
  requires std::is_arithmetic_v<std::remove_cvref_t<decltype(*array.data())>>;
  array.shape().begin();
  array.strides().begin();
};

/// A reference to an array whose first axis is the samples. It copies no element.
class Samples : public ArrayLayout {
 public:
  template <NumericArray Array,
            class Element = std::remove_cvref_t<decltype(*std::declval<const Array&>().data())>>
  Samples(const Array& array)
      : ArrayLayout(array),
        data_(first_of(array)),
        as_floats_(convert<Element, float>),
        as_doubles_(convert<Element, double>) {}

  /// Converts the elements that are `stride` apart, from `offset` on.
  void read(Index offset, Index stride, std::span<float> out) const {
    as_floats_(data_, offset, stride, out);
  }
  void read(Index offset, Index stride, std::span<double> out) const {
    as_doubles_(data_, offset, stride, out);
  }

 private:
  const void* data_;
  void (*as_floats_)(const void* data, Index offset, Index stride, std::span<float> out);
  void (*as_doubles_)(const void* data, Index offset, Index stride, std::span<double> out);
};

/// A model's one input, or its several in braces.
struct Inputs {
  template <NumericArray Array>
  Inputs(const Array& array) : arrays{Samples(array)} {}
  Inputs(std::initializer_list<Samples> list) : arrays(list) {}

  std::vector<Samples> arrays;
};

/// A row-major array that owns its values.
struct OwnedArray {
  std::vector<float> values;
  std::vector<Index> shape;
};

}  // namespace snug
