module;
#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.arrays;

namespace snug::data {
namespace {

/// The header: a Python literal such as {'descr': '<f4', 'fortran_order': False, 'shape': (3,)}.
class Header {
 public:
  explicit Header(const File& file) : name_(file.name()) {
    std::string start(8, '\0');
    file.read(0, std::as_writable_bytes(std::span(start)));
    if (start.starts_with("PK")) fail("is a zip archive (.npz); save each array with numpy.save");
    if (!start.starts_with("\x93NUMPY")) fail("is not an NPY file");
    if (start[6] < 1 || start[6] > 3) fail("has an unknown NPY version");

    std::uint32_t length = 0;
    const Bytes length_size = start[6] == 1 ? 2 : 4;
    file.read(8, std::as_writable_bytes(std::span(&length, 1)).first(length_size));
    if (length > 64 * kib)
      fail("claims a header of " + std::to_string(length) + " bytes, and the limit is 64 KiB");
    text_.resize(length);
    file.read(8 + length_size, std::as_writable_bytes(std::span(text_)));
    size_ = 8 + length_size + length;
    std::erase_if(text_, [](unsigned char letter) { return std::isspace(letter) != 0; });
    std::ranges::replace(text_, '"', '\'');
  }

  Bytes size() const { return size_; }
  bool fortran_order() const { return value("fortran_order").starts_with("True"); }

  Encoding encoding() const {
    const std::string_view rest = value("descr");
    if (!rest.starts_with('\'')) fail("holds records, not plain numbers");
    const std::string_view type = rest.substr(1, rest.find('\'', 1) - 1);  // order, kind, size
    constexpr std::array<std::string_view, 12> numbers{"b1", "u1", "u2", "u4", "u8", "i1",
                                                       "i2", "i4", "i8", "f2", "f4", "f8"};
    if (type.empty() || std::ranges::count(numbers, type.substr(1)) == 0)
      fail("has dtype " + std::string(type) + ", which is no integer or float of up to 64 bits");
    using enum Encoding::Kind;
    const auto integer = type[1] == 'i' ? Signed : Unsigned;
    return {type[1] == 'f' ? Float : integer, type[2] - '0', type[0] == '>'};
  }

  Shape shape() const {
    std::string_view rest = value("shape");
    if (!rest.starts_with('(')) fail("has a damaged shape");
    rest.remove_prefix(1);
    std::vector<Index> extents;
    while (!rest.starts_with(')')) {
      const auto [end, error] =
          std::from_chars(rest.data(), rest.data() + rest.size(), extents.emplace_back());
      if (error != std::errc{} || extents.back() < 0) fail("has a damaged shape");
      rest.remove_prefix(end - rest.data());
      if (rest.starts_with('L')) rest.remove_prefix(1);  // from Python 2
      if (rest.starts_with(',')) rest.remove_prefix(1);
    }
    if (extents.size() > Shape::max_rank) fail("has too many axes");
    return Shape(extents);
  }

 private:
  [[noreturn]] void fail(const std::string& fault) const { throw InputError(name_ + " " + fault); }

  /// The text from a key's value on.
  std::string_view value(const std::string& key) const {
    const std::string label = "'" + key + "':";
    const std::size_t at = text_.find(label);
    if (at == std::string::npos) fail("has no " + key + " in its header");
    return std::string_view(text_).substr(at + label.size());
  }

  std::string name_;
  std::string text_;
  Bytes size_ = 0;
};

/// Where the `index`th element in row-major order lies in column-major order.
Index column_major_index(const Shape& shape, Index index) {
  Index place = 0;
  for (int axis = shape.rank(); axis-- > 0; index /= shape[axis])
    place = place * shape[axis] + index % shape[axis];
  return place;
}

/// Rewrites a column-major array a tile at a time, so that at any shape it takes little memory and
/// few system calls.
File to_row_major(const File& file, Bytes offset, const Shape& shape, Bytes size) {
  const Shape row = shape.without_front();
  const Index height = shape[0];
  const Index width = row.elements();
  const Index tile = 128 * kib / size;
  const Index tile_rows = std::min(height, std::max<Index>(tile / width, 128));
  const Index tile_columns = tile / tile_rows;
  std::vector<std::byte> by_column(tile * size);
  std::vector<std::byte> by_row(tile * size);
  File copy = File::temporary(file.name());
  for (Index top = 0; top < height; top += tile_rows) {
    for (Index left = 0; left < width; left += tile_columns) {
      const Index rows = std::min(tile_rows, height - top);
      const Index columns = std::min(tile_columns, width - left);
      // Whole columns of a matrix, and whole rows, lie side by side.
      const Index columns_a_read = rows == height && row.rank() == 1 ? columns : 1;
      const Index rows_a_write = columns == width ? rows : 1;
      for (Index j = 0; j < columns; j += columns_a_read)
        file.read(offset + (column_major_index(row, left + j) * height + top) * size,
                  std::span(by_column).subspan(j * rows * size, columns_a_read * rows * size));
      for (Index j = 0; j < columns; ++j)
        for (Index i = 0; i < rows; ++i)
          std::copy_n(&by_column[(j * rows + i) * size], size, &by_row[(i * columns + j) * size]);
      for (Index i = 0; i < rows; i += rows_a_write)
        copy.write(((top + i) * width + left) * size,
                   std::span(by_row).subspan(i * columns * size, rows_a_write * columns * size));
    }
  }
  return copy;
}

}  // namespace

Array read_npy(File unpacked) {
  const auto file = std::make_shared<const File>(std::move(unpacked));
  const Header header(*file);
  const Shape shape = header.shape();
  const Encoding encoding = header.encoding();
  Array array(file, header.size(), shape, encoding);
  if (!header.fortran_order() || shape.rank() < 2 || shape.elements() == 0) return array;
  return {std::make_shared<const File>(to_row_major(*file, header.size(), shape, encoding.size)), 0,
          shape, encoding};
}

}  // namespace snug::data
