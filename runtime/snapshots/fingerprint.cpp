// Each element's float32 bits are multiplied by two odd random numbers: one for its place in a
// block, and one for that block of that weight. So a change of any one element changes the sum.
module;
#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <format>
#include <string>

module snug.snapshots;

namespace snug {
namespace {

constexpr Index block = 1024;

constexpr auto factors = [] {
  std::array<std::uint32_t, block> all{};
  for (Index at = 0; at < block; ++at)
    all[at] = static_cast<std::uint32_t>(RandomKey(at).bits()) | 1;
  return all;
}();

template <class Bits>
std::uint64_t weighted_sum(const TensorView& values, Index place) {
  std::uint64_t sum = 0;
  for (Index i = 0, count = values.elements(); i < count; ++i) {
    Bits bits = 0;
    std::memcpy(&bits, values.data + i * sizeof bits, sizeof bits);
    sum += std::uint64_t{bits} * factors[place + i];
  }
  return sum;
}

}  // namespace

void Fingerprint::add(const Graph::Tensor& weight, Index first, const TensorView& values) {
  if (values.dtype != DType::F32 && values.dtype != DType::BF16)
    throw Error("a fingerprint is of F32 or BF16 weights");
  const RandomKey key = RandomKey(0).fork(weight.name);
  first += weight.first_element();
  for (Index at = 0; at < values.elements();) {
    const Index place = (first + at) % block;
    const TensorView part = values.part(at, std::min(block - place, values.elements() - at));
    const std::uint64_t sum = values.dtype == DType::BF16
                                  ? weighted_sum<std::uint16_t>(part, place) << 16
                                  : weighted_sum<std::uint32_t>(part, place);
    sum_ += sum * (key.fork((first + at) / block).bits() | 1);
    at += part.elements();
  }
}

std::string Fingerprint::text() const { return std::format("{:016x}", sum_); }

}  // namespace snug
