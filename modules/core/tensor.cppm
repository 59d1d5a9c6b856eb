module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

export module snug.core:tensor;

import :bytes;
export import :dtype;

export namespace snug {

/// A class target that counts neither in the loss nor in its mean.
inline constexpr std::int32_t ignored_target = -100;
/// Fills up each text of a row of several.
inline constexpr std::int32_t no_token = -1;

/// The extents of a dense row-major tensor. A negative axis counts from the end.
class Shape {
 public:
  static constexpr int max_rank = 6;

  Shape() = default;
  Shape(std::initializer_list<Index> extents) : Shape(std::span(extents)) {}
  /// Throws InputError past `max_rank` axes.
  explicit Shape(std::span<const Index> extents);

  int rank() const { return rank_; }
  Index operator[](int axis) const { return extents_[axis < 0 ? axis + rank_ : axis]; }
  Index& operator[](int axis) { return extents_[axis < 0 ? axis + rank_ : axis]; }
  std::span<const Index> extents() const { return std::span(extents_).first(rank_); }

  /// Throws InputError on overflow.
  Index elements() const;

  Shape with_front(Index extent) const;
  Shape without_front() const { return Shape(extents().subspan(1)); }
  Shape with_back(Index extent) const;
  Shape without_back() const { return Shape(extents().first(rank_ - 1)); }

  bool operator==(const Shape&) const = default;

 private:
  std::array<Index, max_rank> extents_{};
  int rank_ = 0;
};

/// "[3, 28, 28]"
std::string to_string(const Shape& shape);

/// A tensor in memory that someone else owns.
struct TensorView {
  std::byte* data = nullptr;
  Shape shape;
  DType dtype = DType::F32;

  template <class T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  float* floats() const { return as<float>(); }
  Index elements() const { return shape.elements(); }
  Bytes bytes() const { return bytes_of(dtype, elements()); }

  /// One index of the first axis.
  TensorView row(Index index) const {
    TensorView view{data, shape.without_front(), dtype};
    view.data += index * view.bytes();
    return view;
  }
  /// `count` elements from number `first` on, as a flat tensor.
  TensorView part(Index first, Index count) const {
    return {data + bytes_of(dtype, first), {count}, dtype};
  }
};

bool all_finite(const TensorView& tensor);

/// Where a tensor that never changes can be read again.
class Source {
 public:
  virtual ~Source() = default;

  /// Its bytes from `offset` on, as far as it has any. Any thread may call this.
  virtual void read(Bytes offset, std::span<std::byte> into) const = 0;
};

/// These convert between floats and a tensor's elements from number `first` on; see DTypeTraits.
inline void decode(const TensorView& tensor, Index first, std::span<float> values) {
  traits_of(tensor.dtype).decode(tensor.data, first, values);
}
inline void encode(std::span<const float> values, const TensorView& tensor, Index first) {
  traits_of(tensor.dtype).encode(values, tensor.data, first);
}

}  // namespace snug
