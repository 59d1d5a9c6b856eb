module;
#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <format>
#include <span>
#include <string>

module snug.streams;

namespace snug::data {
namespace {

std::uint32_t extend(auto sum, std::uint32_t value, std::span<const std::byte> bytes) {
  if (bytes.empty()) return value;  // zlib takes a null pointer as a request to start again
  return static_cast<std::uint32_t>(
      sum(value, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

}  // namespace

std::uint32_t extend_crc(std::uint32_t crc, std::span<const std::byte> bytes) {
  return extend(crc32_z, crc, bytes);
}

void Checksum::add(std::span<const std::byte> bytes) {
  crc_ = extend_crc(crc_, bytes);
  adler_ = extend(adler32_z, adler_, bytes);
}

std::string Checksum::text() const { return std::format("{:016x}", value()); }

}  // namespace snug::data
