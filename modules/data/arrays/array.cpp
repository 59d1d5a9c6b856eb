module;
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

module snug.arrays;

namespace snug::data {
namespace {

using Kind = Encoding::Kind;

constexpr std::size_t chunk_bytes = 16384;

/// It has no branch, so that it vectorises: offload may convert a frozen weight at each use.
constexpr auto from_half = [](std::uint16_t bits) {
  const std::uint32_t magnitude = bits & 0x7FFFU;
  const std::uint32_t exponent_gap = magnitude >= 0x7C00 ? 255 - 31 : 127 - 15;
  const std::uint32_t normal = (magnitude << 13) + (exponent_gap << 23);
  const auto subnormal = std::bit_cast<std::uint32_t>(static_cast<float>(bits & 0x3FF) * 0x1p-24F);
  return std::bit_cast<float>((magnitude < 0x400 ? subnormal : normal) | (bits & 0x8000U) << 16);
};

/// Reads through an aligned buffer of `Raw`, since a file's data need not be aligned.
template <class Raw, class Out, class Widen>
void stream(const File& file, Bytes offset, bool big_endian, std::span<Out> out, Out scale,
            Widen widen) {
  std::array<Raw, chunk_bytes / sizeof(Raw)> buffer;
  while (!out.empty()) {
    const std::size_t count = std::min(out.size(), buffer.size());
    const auto bytes = std::as_writable_bytes(std::span(buffer).first(count));
    file.read(offset, bytes);
    if (big_endian)
      for (auto number = bytes.begin(); number != bytes.end(); number += sizeof(Raw))
        std::reverse(number, number + sizeof(Raw));
    for (std::size_t i = 0; i < count; ++i) out[i] = static_cast<Out>(widen(buffer[i])) * scale;
    offset += std::ssize(bytes);
    out = out.subspan(count);
  }
}

}  // namespace

Array::Array(std::shared_ptr<const File> file, Bytes offset, Shape shape, Encoding encoding)
    : file_(std::move(file)), offset_(offset), shape_(shape), encoding_(encoding) {
  auto needed = static_cast<double>(encoding.size);  // a header may claim more than 64 bits hold
  for (const Index extent : shape.extents()) needed *= static_cast<double>(extent);
  if (needed > static_cast<double>(file_->size() - offset))
    throw InputError(name() + " is truncated: " + std::to_string(file_->size()) +
                     " bytes cannot hold its array of " + to_string(shape));
}

template <class Out>
void Array::decode(Index first, std::span<Out> out, Out scale) const {
  const auto as = [&]<class Raw>(Raw /*type*/, auto widen) {
    stream<Raw>(*file_, offset_ + first * encoding_.size, encoding_.big_endian, out, scale, widen);
  };
  const std::identity same;
  const auto integer = [&]<class Signed>(Signed type) {
    encoding_.kind == Kind::Signed ? as(type, same) : as(std::make_unsigned_t<Signed>{}, same);
  };
  const bool floating = encoding_.kind == Kind::Float;
  switch (encoding_.size) {
    case 1:
      return integer(std::int8_t{});
    case 2:
      if (is_bf16()) return as(std::uint16_t{}, [](std::uint16_t bits) { return from_bf16(bits); });
      return floating ? as(std::uint16_t{}, from_half) : integer(std::int16_t{});
    case 4:
      return floating ? as(float{}, same) : integer(std::int32_t{});
    default:
      return floating ? as(double{}, same) : integer(std::int64_t{});
  }
}

void Array::read(Index first, std::span<float> out, float scale) const {
  decode(first, out, scale);
}
void Array::read(Index first, std::span<double> out) const { decode(first, out, 1.0); }

bool Array::is_stored_as(DType dtype) const {
  if (encoding_.big_endian || encoding_.size != size_of(dtype)) return false;
  switch (encoding_.kind) {
    case Kind::Unsigned:
      return dtype == DType::U8 || dtype == DType::U16;
    case Kind::Signed:
      return dtype == DType::I8;
    case Kind::Float:
      return dtype == DType::F32;
    case Kind::BrainFloat:
      return dtype == DType::BF16;
  }
  return false;
}

void Array::copy(Index first, const TensorView& out) const {
  file_->read(offset_ + first * encoding_.size, std::span(out.data, out.bytes()));
}

Array open_npy(const std::filesystem::path& path) { return read_npy(open_unpacked(path)); }
Array open_idx(const std::filesystem::path& path) { return read_idx(open_unpacked(path)); }

std::optional<Array> open_array(const std::filesystem::path& path) {
  File file = open_unpacked(path);
  std::string start(std::min<Bytes>(file.size(), 4), ' ');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == "\x93NUM" || start == "PK\3\4")
    return read_npy(std::move(file));  // which names a zip
  if (start.starts_with(std::string(2, '\0'))) return read_idx(std::move(file));
  return std::nullopt;
}

}  // namespace snug::data
