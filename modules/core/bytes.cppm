module;
#include <cstdint>
#include <string>
#include <string_view>

export module snug.core:bytes;

export namespace snug {

/// Counts and sizes are signed, so that a wrong difference is negative rather than huge.
using Index = std::int64_t;
using Bytes = std::int64_t;

inline constexpr Bytes kib = 1024;
inline constexpr Bytes mib = 1024 * kib;
inline constexpr Bytes gib = 1024 * mib;

/// Every tensor starts on a cache line, so no kernel's result can depend on its address.
inline constexpr Bytes tensor_alignment = 64;

/// These throw InputError on overflow.
Index checked_add(Index a, Index b);
Index checked_multiply(Index a, Index b);
Bytes align_up(Bytes bytes, Bytes alignment = tensor_alignment);

/// Throws InputError if an input of that `size` is past its limit, which is whole MiB.
void require_size(Bytes size, Bytes most);

constexpr Index divide_up(Index count, Index group) {
  return count / group + (count % group > 0 ? 1 : 0);
}

/// Reads "4096", "1.5 GiB", "512MB" or "512m". K, M, G and T alone are binary.
Bytes parse_bytes(std::string_view text);

/// Rounds for people: "96.0 MiB".
std::string format_bytes(Bytes bytes);

}  // namespace snug
