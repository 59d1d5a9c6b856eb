module;
#include <array>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.arrays;

namespace snug::data {

Array read_idx(File unpacked) {
  using enum Encoding::Kind;
  const std::map<int, Encoding> encodings{{0x08, {Unsigned, 1, true}}, {0x09, {Signed, 1, true}},
                                          {0x0B, {Signed, 2, true}},   {0x0C, {Signed, 4, true}},
                                          {0x0D, {Float, 4, true}},    {0x0E, {Float, 8, true}}};
  const auto file = std::make_shared<const File>(std::move(unpacked));
  std::array<unsigned char, 4> magic{};  // 0, 0, the type, the rank
  file->read(0, std::as_writable_bytes(std::span(magic)));
  const Index rank = magic[3];
  if (magic[0] != 0 || magic[1] != 0 || !encodings.contains(magic[2]) || rank > Shape::max_rank)
    throw InputError(file->name() + " is not an IDX file");

  std::vector<double> extents(rank);
  Array(file, 4, {rank}, {Unsigned, 4, true}).read(0, extents);
  const Shape shape(std::vector<Index>(extents.begin(), extents.end()));
  return {file, 4 + 4 * rank, shape, encodings.at(magic[2])};
}

}  // namespace snug::data
