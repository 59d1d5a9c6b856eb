// The CSV format of `snug pack`.
module;
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module snug.pack:buffer_table;

import snug.schedule;

export namespace snug {

inline constexpr Bytes largest_buffer_file = 64 * mib;

struct BufferTable {
  std::vector<std::string> ids;  ///< of each buffer
  std::vector<Buffer> buffers;
};

/// Reads the columns `id`, `lower`, `upper` and `size`, and ignores any others. Throws an
/// InputError that names the line and the id of a row that it cannot be sure of.
BufferTable parse_buffer_table(std::string_view utf8_text);

/// The table as plain CSV, with an `offset` column. There must be one offset for each buffer.
std::string format_buffer_table(const BufferTable& table, std::span<const Bytes> offsets);

}  // namespace snug
