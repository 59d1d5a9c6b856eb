#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "expect_error.hpp"
#include "workspace.hpp"

import snug.tables;
import snug.text;
import snug.weights;

namespace snug::data {

template <class T>
TensorView view_of(std::vector<T>& values) {
  return {reinterpret_cast<std::byte*>(values.data()), Shape{std::ssize(values)},
          std::is_same_v<T, float> ? DType::F32 : DType::I32};
}

inline SampleFormat classes(Index inputs, Index count) { return {{{inputs}}, {{}, count}}; }
inline SampleFormat numbers(Index inputs, Index targets) { return {{{inputs}}, {{targets}}}; }
inline SampleFormat tokens(Index sequence, Index vocabulary = 256) {
  return {{{sequence}, vocabulary}, {{sequence}, vocabulary}};
}

template <class T>
std::string joined(const std::vector<T>& values) {
  std::string text;
  for (const T& value : values) text += std::format("{}{}", text.empty() ? "" : " ", value);
  return text;
}

/// Every sample, as in "1.5 2 > 0; 3 4 > 1".
inline std::string contents(const Dataset& dataset, const SampleFormat& format) {
  std::vector<float> input(format.input.shape.elements());
  std::vector<float> floats(format.target.shape.elements());
  std::vector<std::int32_t> ids(floats.size());
  const bool has_classes = format.target.ids > 0;
  std::string text;
  for (Index i = 0; i < dataset.size(); ++i) {
    dataset.read(i, view_of(input), has_classes ? view_of(ids) : view_of(floats));
    text += (i > 0 ? "; " : "") + joined(input);
    if (!floats.empty()) text += " > " + (has_classes ? joined(ids) : joined(floats));
  }
  return text;
}

inline Table table_of(std::string_view text, const TableOptions& options,
                      const SampleFormat& format, const TableSchema* known = nullptr) {
  return open_table(Workspace().write("t.csv", text), options, format, known);
}

inline std::string read_table(std::string_view text, const TableOptions& options,
                              const SampleFormat& format, const TableSchema* known = nullptr) {
  return contents(*table_of(text, options, format, known).dataset, format);
}

inline std::string utf16(std::u16string_view text, bool big_endian = false) {
  std::string bytes;
  for (const char16_t unit : text)
    for (const int shift : big_endian ? std::array{8, 0} : std::array{0, 8})
      bytes += static_cast<char>(unit >> shift);
  return bytes;
}

}  // namespace snug::data
