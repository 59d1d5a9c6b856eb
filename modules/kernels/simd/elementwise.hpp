#pragma once

#include <numbers>

#include "exponential.hpp"
#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

struct Relu {
  static constexpr bool saves_output = true;
  // Not max(x, 0), which would hide a NaN.
  static Vec value(Vec x) { return xsimd::select(x <= Vec(0), Vec(0), x); }
  static Vec gradient(Vec y, Vec dy) { return xsimd::select(y > Vec(0), dy, Vec(0)); }
};

/// x times the normal distribution's cumulative function, whose tail is its density times a
/// polynomial in 1 / (1 + p |x|). The form is that of Abramowitz and Stegun's 26.2.17, with a
/// minimax fit of one more term.
struct Gelu {
  static constexpr bool saves_output = false;
  static Vec bell(Vec x) { return exponential(-0.5F * x * x); }
  static Vec cumulative(Vec x, Vec bell) {
    const Vec t = 1 / xsimd::fma(xsimd::abs(x), Vec(0.278125F), Vec(1));
    Vec series = xsimd::fma(t, Vec(-0.10971818F), Vec(0.4147204F));
    series = xsimd::fma(series, t, Vec(-0.2743132F));
    series = xsimd::fma(series, t, Vec(0.29483637F));
    series = xsimd::fma(series, t, Vec(0.05737357F));
    series = xsimd::fma(series, t, Vec(0.11710107F));
    const Vec tail = series * t * bell;
    return xsimd::select(x < Vec(0), tail, 1 - tail);
  }
  static Vec value(Vec x) { return x * cumulative(x, bell(x)); }
  static Vec gradient(Vec x, Vec dy) {
    constexpr float peak = std::numbers::inv_sqrtpi_v<float> / std::numbers::sqrt2_v<float>;
    const Vec height = bell(x);
    return dy * xsimd::fma(x * peak, height, cumulative(x, height));
  }
};

/// The tanh form, through (1 + tanh u) / 2 = logistic(2u).
struct GeluTanh {
  static constexpr bool saves_output = false;
  static constexpr float linear =
      2 * std::numbers::sqrt2_v<float> * std::numbers::inv_sqrtpi_v<float>;
  static constexpr float cubic = linear * 0.044715F;
  static Vec inverse_gate(Vec x) {
    return 1 + exponential(x * xsimd::fma(x * x, Vec(-cubic), Vec(-linear)));
  }
  static Vec value(Vec x) { return x / inverse_gate(x); }
  static Vec gradient(Vec x, Vec dy) {
    const Vec open = 1 / inverse_gate(x);
    const Vec slope = xsimd::fma(x * x, Vec(3 * cubic), Vec(linear));
    return dy * xsimd::fma(xsimd::fnma(open, open, open) * x, slope, open);
  }
};

struct Silu {
  static constexpr bool saves_output = false;
  static Vec value(Vec x) { return x / (1 + exponential(-x)); }
  static Vec gradient(Vec x, Vec dy) {
    const Vec open = logistic(x);
    return dy * xsimd::fma(xsimd::fnma(open, open, open), x, open);
  }
};

struct Tanh {
  static constexpr bool saves_output = true;
  static Vec value(Vec x) { return xsimd::tanh(x); }
  static Vec gradient(Vec y, Vec dy) { return dy * (1 - y * y); }
};

struct Sigmoid {
  static constexpr bool saves_output = true;
  static Vec value(Vec x) { return logistic(x); }
  static Vec gradient(Vec y, Vec dy) { return dy * y * (1 - y); }
};

template <class Function>
inline constexpr Activation activation{
    Function::saves_output,
    [](const float* x, const float*, float* y, Count n) {
      for_lanes(n, [&](auto at) { at.store(y, Function::value(at.load(x))); });
    },
    [](const float* dy, const float* saved, float* dx, Count n) {
      for_lanes(n, [&](auto at) { at.store(dx, Function::gradient(at.load(saved), at.load(dy))); });
    },
    [](const float* a, const float* b, float* y, Count n) {
      for_lanes(n, [&](auto at) { at.store(y, Function::value(at.load(a)) * at.load(b)); });
    },
    [](const float* a, const float* b, const float* dy, float* da, float* db, Count n) {
      for_lanes(n, [&](auto at) {
        const Vec gate = at.load(a);
        const Vec open = Function::value(gate);
        const Vec upstream = at.load(dy);
        at.store(da,
                 Function::gradient(Function::saves_output ? open : gate, upstream * at.load(b)));
        at.store(db, upstream * open);
      });
    }};

inline void add(const float* a, const float* b, float* sum, Count n) {
  for_lanes(n, [&](auto at) { at.store(sum, at.load(a) + at.load(b)); });
}

inline void multiply(const float* a, const float* b, float* product, Count n) {
  for_lanes(n, [&](auto at) { at.store(product, at.load(a) * at.load(b)); });
}

template <class From, class To>
void convert(const From* x, To* y, Count n) {
  for_lanes(n, [&](auto at) { at.store(y, at.load(x)); });
}

/// The next run of an array is usually wanted soon, and has been out of the cache since it was
/// written.
inline void widen(const Bf16* x, float* y, Count n) {
  for_lanes(n, [&](auto at) {
    fetch(x + at.offset + 2048);
    at.store(y, at.load(x));
  });
}

inline float dot(const float* a, const float* b, Count n) {
  return sum_lanes(n, [&](auto at) { return at.load(a) * at.load(b); });
}

inline void rotate(Rotation by, float position, float* x) {
  for_lanes(by.pairs, [&](auto at) {
    // In float, as Transformers has it: the models learned with that rounding.
    auto [sine, cosine] = xsimd::sincos(at.load(by.frequencies) * position);
    sine *= by.gain;
    cosine *= by.gain;
    for (float* head = x; head < x + by.heads * by.head_width; head += by.head_width) {
      const Vec across = at.load(head);
      const Vec up = at.load(head + by.pairs);
      at.store(head, across * cosine - up * sine);
      at.store(head + by.pairs, across * sine + up * cosine);
    }
  });
}

/// Whether an element stays is a hash of the key and its index, so any part can be drawn again.
inline void dropout(const float* x, float* y, Count n, Mask mask) {
  const Words threshold(static_cast<std::uint32_t>(mask.drop_probability * 0x1p24F));
  const float gain = mask.drop_probability < 1 ? 1 / (1 - mask.drop_probability) : 0;
  const Words first = lane_numbers() + (mask.first_index + static_cast<std::uint32_t>(mask.key));
  const Words salt(static_cast<std::uint32_t>(mask.key >> 32));
  for_lanes(n, [&](auto at) {
    Words bits = first + static_cast<std::uint32_t>(at.offset);
    bits = ((bits ^ (bits >> 16)) * 0x85EBCA6BU) ^ salt;  // MurmurHash3's finalizer, salted
    bits = (bits ^ (bits >> 13)) * 0xC2B2AE35U;
    const auto stays = xsimd::batch_bool_cast<float>(((bits ^ (bits >> 16)) >> 8) >= threshold);
    at.store(y, at.load(x) * xsimd::select(stays, Vec(gain), Vec(0)));
  });
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
