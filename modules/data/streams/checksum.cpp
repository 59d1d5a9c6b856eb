module;
#include <zlib.h>

#include <cstddef>
#include <cstdint>
#include <format>
#include <span>
#include <string>

module snug.streams;

namespace snug::data {

void Checksum::add(std::span<const std::byte> bytes) {
  if (bytes.empty()) return;  // zlib takes a null pointer as a request to start again
  const auto* start = reinterpret_cast<const Bytef*>(bytes.data());
  crc_ = static_cast<std::uint32_t>(crc32_z(crc_, start, bytes.size()));
  adler_ = static_cast<std::uint32_t>(adler32_z(adler_, start, bytes.size()));
}

std::string Checksum::text() const { return std::format("{:016x}", value()); }

}  // namespace snug::data
