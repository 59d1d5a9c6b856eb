// Evaluates xtensor expressions of one axis, an xsimd batch at a time. xtensor's own loops load
// every pointer and scalar again after each store, and choose their batches by address.
// Header-only.
#pragma once

#ifndef XTENSOR_USE_XSIMD
#error "Build an optimizer with snug_add_plugin(... OPTIMIZER), which adds xtensor and xsimd."
#endif

#include <array>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <utility>
#include <xtensor/core/xmath.hpp>

namespace snug::sdk::detail {

using Batch = xsimd::batch<float>;

// A reader is an expression with its pointers and scalars held by value. It gives one value, and if
// it can, a batch.

template <class T>
struct Constant {
  T value;

  T one(std::size_t /*at*/) const { return value; }
  Batch batch(std::size_t /*at*/) const { return static_cast<float>(value); }
};

template <class T>
struct Elements {
  const T* data;

  T one(std::size_t at) const { return data[at]; }
  Batch batch(std::size_t at) const {
    if constexpr (std::is_same_v<T, float>)
      return Batch::load_unaligned(data + at);
    else
      return widened(data + at);
  }

 private:
  static Batch widened(const T* values) {
    std::array<float, Batch::size> lanes;
    for (std::size_t lane = 0; lane < Batch::size; ++lane)
      lanes[lane] = static_cast<float>(values[lane]);
    return Batch::load_unaligned(lanes.data());
  }
};

/// Of any other kind of expression.
template <class E>
struct Indexed {
  const E& values;

  auto one(std::size_t at) const { return values(at); }
};

template <class Reader>
concept Vectorised = requires(const Reader& reader) { reader.batch(0); };

/// Arithmetic in any other type would round otherwise in a batch of floats.
template <class T>
concept FloatOrBool =
    std::is_same_v<std::decay_t<T>, float> || std::is_same_v<std::decay_t<T>, bool>;

template <class Functor, class... Operands>
struct Function {
  Functor functor;
  std::tuple<Operands...> operands;

  auto one(std::size_t at) const {
    return std::apply([&](const auto&... each) { return functor(each.one(at)...); }, operands);
  }
  auto batch(std::size_t at) const
    requires requires(const Operands&... each) {
      functor.simd_apply(each.batch(at)...);
      { functor(each.one(at)...) } -> FloatOrBool;
    }
  {
    return std::apply([&](const auto&... each) { return functor.simd_apply(each.batch(at)...); },
                      operands);
  }
  /// xtensor has no batches of signs, and xsimd does.
  Batch batch(std::size_t at) const
    requires(Vectorised<Operands> && ...) && std::is_same_v<Functor, xt::math::sign_fun>
  {
    return xsimd::sign(std::get<0>(operands).batch(at));
  }
};

template <class E>
auto reader_of(const E& values, std::size_t count) {
  if constexpr (xt::is_xscalar<E>::value) {
    return Constant{values()};
  } else if constexpr (requires { values.functor(), values.arguments(); }) {
    const auto with = [&](const auto&... arguments) {
      return Function{values.functor(), std::tuple{reader_of(arguments, count)...}};
    };
    return std::apply(with, values.arguments());
  } else {
    if (values.dimension() != 1 || values.size() != count)
      throw std::length_error("the views in an expression must have one length");
    if constexpr (E::contiguous_layout && xt::has_data_interface<E>::value)
      return Elements{values.data() + values.data_offset()};
    else
      return Indexed<E>{values};
  }
}

template <class Reader>
constexpr bool has_float_batches =
    Vectorised<Reader> && std::is_same_v<decltype(std::declval<Reader>().one(0)), float>;

template <class T, class Reader>
struct Assignment {
  static_assert(!std::is_const_v<T>, "that view can only be read");

  T* to;
  Reader from;

  void one(std::size_t at) const { to[at] = static_cast<T>(from.one(at)); }
  void batches(std::size_t at, std::size_t count) const {
    // The processor's own prefetcher would stop at the end of each page.
    constexpr std::size_t ahead = 512;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the array.
    __builtin_prefetch(reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(to + at) + ahead),
                       1);
    for (std::size_t done = 0; done < count; done += Batch::size) batch(at + done);
  }
  void batch(std::size_t at) const {
    if constexpr (!has_float_batches<Reader>) {
      for (std::size_t lane = 0; lane < Batch::size; ++lane) one(at + lane);
    } else if constexpr (std::is_same_v<T, float>) {
      from.batch(at).store_unaligned(to + at);
    } else {
      std::array<int, Batch::size> lanes;
      xsimd::to_int(from.batch(at)).store_unaligned(lanes.data());
      for (std::size_t lane = 0; lane < Batch::size; ++lane)
        to[at + lane] = static_cast<T>(lanes[lane]);
    }
  }
};

template <class... Assignments>
void run(std::size_t count, const Assignments... each) {
  constexpr std::size_t line = 16;  // the floats in a line of the cache
  std::size_t at = 0;
  for (; at + line <= count; at += line) (each.batches(at, line), ...);
  for (; at + Batch::size <= count; at += Batch::size) (each.batch(at), ...);
  for (; at < count; ++at) (each.one(at), ...);
}

float reduce(const auto& values, float start, auto combine) {
  const std::size_t count = values.size();
  const auto reader = reader_of(values, count);
  float result = start;
  std::size_t at = 0;
  if constexpr (has_float_batches<decltype(reader)>) {
    Batch batches(start);
    for (; at + Batch::size <= count; at += Batch::size)
      batches = combine(batches, reader.batch(at));
    std::array<float, Batch::size> lanes;
    batches.store_unaligned(lanes.data());
    for (const float lane : lanes) result = combine(result, lane);
  }
  for (; at < count; ++at) result = combine(result, static_cast<float>(reader.one(at)));
  return result;
}

}  // namespace snug::sdk::detail
