// The xtensor views that an optimizer computes with. Nothing here allocates. Header-only.
#pragma once

#include <snug/evaluate.hpp>

#include <cstddef>
#include <functional>
#include <limits>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <xtensor/containers/xbuffer_adaptor.hpp>
#include <xtensor/containers/xtensor.hpp>

namespace snug::sdk {
template <class T>
class View;
}  // namespace snug::sdk

// xtensor gives no batches of a const type, so a view's storage is never that.
template <class T>
struct xt::xcontainer_inner_types<snug::sdk::View<T>>
    : xcontainer_inner_types<
          xtensor_adaptor<xbuffer_adaptor<std::remove_const_t<T>*, no_ownership>, 1>> {};

template <class T>
struct xt::xiterable_inner_types<snug::sdk::View<T>>
    : xcontainer_iterable_types<snug::sdk::View<T>> {};

namespace snug::sdk {

/// Assigns each view its expression, in order. It gives what separate assignments would, in one
/// loop.
template <class... T, class... E>
void assign(std::tuple<View<T>&...> views, const E&... expressions) {
  const std::size_t count = std::get<0>(views).size();
  const auto fill = [&](View<T>&... to) {
    if (((to.size() != count) || ...)) throw std::length_error("the views must have one length");
    detail::run(count, detail::Assignment{static_cast<T*>(to.data()),
                                          detail::reader_of(expressions, count)}...);
  };
  std::apply(fill, views);
}

/// Consecutive elements, as an xtensor container of one axis. An assignment writes them in place,
/// where xtensor's own would go through the heap.
template <class T>
class View : public xt::xstrided_container<View<T>>, public xt::xexpression<View<T>> {
  using Base = xt::xstrided_container<View>;
  using Buffer = Base::storage_type;

 public:
  using expression_tag = xt::xtensor_expression_tag;

  View(T* data, std::size_t count)
      : Base({count}, {1}, {static_cast<std::ptrdiff_t>(count) - 1}, xt::layout_type::row_major),
        buffer_(const_cast<std::remove_const_t<T>*>(data), count) {}
  View(const View&) = default;
  ~View() = default;

  View part(std::size_t first, std::size_t count) const {
    if (first > this->size() || count > this->size() - first)
      throw std::out_of_range("a part lies outside its view");
    return {const_cast<T*>(this->data()) + first, count};
  }

  // NOLINTNEXTLINE(bugprone-unhandled-self-assignment): it copies elements.
  View& operator=(const View& values) { return operator= <View>(values); }
  template <class E>
  View& operator=(const E& values) {
    if constexpr (std::is_arithmetic_v<E>)
      assign(std::tie(*this), xt::xscalar<E>(values));
    else
      assign(std::tie(*this), values);
    return *this;
  }
  View& operator+=(const auto& values) { return *this = *this + values; }
  View& operator-=(const auto& values) { return *this = *this - values; }
  View& operator*=(const auto& values) { return *this = *this * values; }
  View& operator/=(const auto& values) { return *this = *this / values; }

 private:
  friend class xt::xcontainer<View>;
  Buffer& storage_impl() { return buffer_; }
  const Buffer& storage_impl() const { return buffer_; }

  Buffer buffer_;
};

// Of an expression over views. xtensor's own reducers take one element at a time.

float total(const auto& values) { return detail::reduce(values, 0, std::plus{}); }

float largest(const auto& values) {
  return detail::reduce(values, -std::numeric_limits<float>::infinity(),
                        [](auto left, auto right) { return xsimd::max(left, right); });
}

}  // namespace snug::sdk
