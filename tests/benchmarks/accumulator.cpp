// The accumulator's memory bandwidth, beside a plain vectorised add's on the same threads.
// Each line has the type, the threads, both bandwidths in GB/s, and their ratio.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <set>
#include <span>
#include <vector>

#include "team.hpp"

import snug.accumulate;
import snug.kernels;

namespace snug {
namespace {

constexpr Bytes bytes = 512 * mib;  // far more than any cache
constexpr int rounds = 31;
constexpr Index list_length = 16;

template <class T>
struct Array {
  std::span<const T> values;

  const T* data() const { return values.data(); }
  std::vector<Index> shape() const { return {std::ssize(values)}; }
  static std::vector<Index> strides() { return {1}; }
};

// The compiler vectorises these, for the same instruction set as the accumulator uses.
#ifdef __x86_64__
#define FOR_EACH_ISA [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define FOR_EACH_ISA
#endif
FOR_EACH_ISA void plain_add(const float* __restrict x, float* __restrict sum, Index n) {
  for (Index i = 0; i < n; ++i) sum[i] += x[i];
}
FOR_EACH_ISA void plain_add(const double* __restrict x, double* __restrict sum, Index n) {
  for (Index i = 0; i < n; ++i) sum[i] += x[i];
}

double seconds_of(const auto& body) {
  const auto start = std::chrono::steady_clock::now();
  body();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

template <class T>
void measure(const char* type, int threads) {
  const Index size = bytes / static_cast<Index>(sizeof(T));
  const std::vector<T> gradients(size, 1);
  std::vector<T> sum(size);
  const auto add_part = [&](int part) {
    const Index begin = size * part / threads;
    plain_add(&gradients[begin], &sum[begin], size * (part + 1) / threads - begin);
  };
  const auto call = [](const void* add, int part) {
    (*static_cast<decltype(&add_part)>(add))(part);
  };
  const auto plain = [&] { team::run(threads, threads, call, &add_part); };

  std::vector<Array<T>> list;
  for (Index at = 0; at < size; at += size / list_length)
    list.push_back({std::span(gradients).subspan(at, size / list_length)});
  Accumulator<T> accumulator(rounds + 1, {.threads = threads});
  const auto accumulate = [&] { accumulator.add(list, 0.5); };
  accumulate();  // a window's first term is only stored, which would flatter it

  // In turns, so that whatever else the machine does falls on both alike.
  std::vector<double> plain_seconds;
  std::vector<double> own_seconds;
  std::vector<double> ratios;
  for (int round = 0; round < rounds; ++round) {
    plain_seconds.push_back(seconds_of(plain));
    own_seconds.push_back(seconds_of(accumulate));
    ratios.push_back(plain_seconds.back() / own_seconds.back());
  }
  const double gigabytes = 3e-9 * static_cast<double>(bytes);  // two read, and one written
  std::printf("%s %d %.1f %.1f %.3f\n", type, threads, gigabytes / median(own_seconds),
              gigabytes / median(plain_seconds), median(ratios));
}

}  // namespace
}  // namespace snug

int main() {
  for (const int threads : std::set{1, snug::kernels::default_threads()}) {
    snug::measure<float>("float", threads);
    snug::measure<double>("double", threads);
  }
}
