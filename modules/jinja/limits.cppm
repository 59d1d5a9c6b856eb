// A template comes with a downloaded model, so nothing that it does is unbounded.
module;
#include <cstddef>

export module snug.jinja:limits;

import snug.core;

export namespace snug::jinja::limits {

inline constexpr Bytes source = 256 * kib;
/// Names, literals, operators and tags in the source.
inline constexpr std::size_t tokens = 32768;
/// Of brackets and blocks in the source.
inline constexpr int nesting = 64;
/// Of operators in one expression, and of lists and dicts in one value.
inline constexpr int height = 256;
/// Of blocks, expressions and macro calls while rendering.
inline constexpr int depth = 512;
/// A step is one expression, statement or item, or 16 bytes of a string that is read or written.
inline constexpr Index steps = 10'000'000;
/// The output, and any other string.
inline constexpr Bytes text = 1 * mib;
/// All the values that a render has made and still holds, with its output.
inline constexpr Bytes values = 8 * mib;
/// All that one render adds to its input: the values, the stack, and a buffer while it is moved.
inline constexpr Bytes memory = 12 * mib;

}  // namespace snug::jinja::limits
