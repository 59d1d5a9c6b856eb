module;
#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.arrays;

namespace snug::data {
namespace {

std::optional<Encoding> encoding_of(unsigned char code) {
  using enum Encoding::Kind;
  switch (code) {
    case 0x08:
      return Encoding{Unsigned, 1, true};
    case 0x09:
      return Encoding{Signed, 1, true};
    case 0x0B:
      return Encoding{Signed, 2, true};
    case 0x0C:
      return Encoding{Signed, 4, true};
    case 0x0D:
      return Encoding{Float, 4, true};
    case 0x0E:
      return Encoding{Float, 8, true};
    default:
      return std::nullopt;
  }
}

}  // namespace

Array read_idx(File unpacked) {
  const auto file = std::make_shared<const File>(std::move(unpacked));
  std::array<unsigned char, 4> magic{};  // 0, 0, the type, the rank
  file->read(0, std::as_writable_bytes(std::span(magic)));
  const auto encoding = encoding_of(magic[2]);
  const Index rank = magic[3];
  if (magic[0] != 0 || magic[1] != 0 || !encoding || rank > Shape::max_rank)
    throw InputError(file->name() + " is not an IDX file");

  std::vector<double> extents(rank);
  Array(file, 4, {rank}, {Encoding::Kind::Unsigned, 4, true}).read(0, extents);
  const Shape shape(std::vector<Index>(extents.begin(), extents.end()));
  return {file, 4 + 4 * rank, shape, *encoding};
}

}  // namespace snug::data
