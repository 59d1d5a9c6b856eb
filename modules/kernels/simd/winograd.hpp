// The transforms of F(2 x 2, 3 x 3) (Lavin and Gray, 2016), and the transposes of two of them for
// the gradient of the filters. Each is one rule for a line, applied down and then across.
#pragma once

#include <utility>

#include "lanes.hpp"
#include "product.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

struct WindowRule {
  static constexpr Count from = 4, to = 4;
  static Registers<4> apply(Vec a, Vec b, Vec c, Vec d) { return {{a - c, b + c, c - b, b - d}}; }
};

struct FilterRule {
  static constexpr Count from = 3, to = 4;
  static Registers<4> apply(Vec a, Vec b, Vec c) {
    return {{a, 0.5F * (a + c + b), 0.5F * (a + c - b), c}};
  }
};

struct OutputRule {
  static constexpr Count from = 4, to = 2;
  static Registers<2> apply(Vec a, Vec b, Vec c, Vec d) { return {{a + b + c, b - c - d}}; }
};

struct OutputRuleTransposed {
  static constexpr Count from = 2, to = 4;
  static Registers<4> apply(Vec a, Vec b) { return {{a, a + b, a - b, -b}}; }
};

struct FilterRuleTransposed {
  static constexpr Count from = 4, to = 3;
  static Registers<3> apply(Vec a, Vec b, Vec c, Vec d) {
    return {{a + 0.5F * (b + c), 0.5F * (b - c), d + 0.5F * (b + c)}};
  }
};

/// Takes `load(row, column)` to `store(row, column, value)`.
template <class Rule>
void transform(auto load, auto store) {
  const auto along = []<Count... I>(auto element, std::integer_sequence<Count, I...>) {
    return Rule::apply(element(I)...);
  };
  constexpr std::make_integer_sequence<Count, Rule::from> line;
  Registers<Rule::from, Registers<Rule::to>> columns;
  unrolled<Rule::from>(
      [&](Count j) { columns.at[j] = along([&](Count i) { return load(i, j); }, line); });
  unrolled<Rule::to>([&](Count i) {
    const Registers<Rule::to> row = along([&](Count j) { return columns.at[j].at[i]; }, line);
    unrolled<Rule::to>([&](Count j) { store(i, j, row.at[j]); });
  });
}

/// The square of pixels under one tile, part of which may lie outside the image.
template <bool Inside>
struct Square {
  Count offset, row_stride, pixel_stride;
  Count y, x, height, width;

  bool has(Count i, Count j) const {
    return Inside || (y + i >= 0 && y + i < height && x + j >= 0 && x + j < width);
  }
  Count pixel(Count i, Count j) const { return offset + i * row_stride + j * pixel_stride; }
};

/// Calls `body(square, the tile's row of the first point, lanes)` for each vector of each tile.
template <Count Side>
void for_tiles(TileRun run, const float* image, Points points, auto body) {
  Count sample = run.first / (run.down * run.across);
  Count down = run.first / run.across % run.down;
  Count across = run.first % run.across;
  for (Count tile = 0; tile < run.count; ++tile) {
    const Count y = 2 * down - run.top;
    const Count x = 2 * across - run.left;
    const auto visit = [&]<bool Inside>(Square<Inside> square) {
      square = {((sample * run.height + y) * run.width + x) * run.pixel_stride,
                run.width * run.pixel_stride,
                run.pixel_stride,
                y,
                x,
                run.height,
                run.width};
      for_lanes(run.channels, [&](auto at) {
        body(square, points.data + tile * points.row_stride + at.offset, at);
      });
    };
    const float* below =
        image + ((sample * run.height + y + Side) * run.width + x) * run.pixel_stride;
    // For the next row of tiles.
    for (Count line = 0; line < 2 * run.pixel_stride; line += line_floats) {
      fetch(below + line);
      fetch(below + run.width * run.pixel_stride + line);
    }
    if (y >= 0 && x >= 0 && y + Side <= run.height && x + Side <= run.width)
      visit(Square<true>{});
    else
      visit(Square<false>{});
    if (++across < run.across) continue;
    across = 0;
    if (++down < run.down) continue;
    down = 0;
    ++sample;
  }
}

template <class Rule>
void image_to_points(const TileRun& tiles, const float* image, Points points) {
  for_tiles<Rule::from>(tiles, image, points, [=](auto square, float* row, auto at) {
    transform<Rule>(
        [&](Count i, Count j) {
          return square.has(i, j) ? at.load(image + square.pixel(i, j)) : Vec(0);
        },
        [&](Count i, Count j, Vec value) {
          value.store_unaligned(row + (4 * i + j) * points.point_stride);
        });
  });
}

inline constexpr auto windows_to_points = image_to_points<WindowRule>;
inline constexpr auto gradients_to_points = image_to_points<OutputRuleTransposed>;

inline void multiply_points(const PointProducts& of) {
  const Count a_stride = of.a.row_stride;
  Product p{.rows = of.rows,
            .columns = of.columns,
            .depth = of.depth,
            .a = of.transposed ? Strips{of.a.data, 1, a_stride} : Strips{of.a.data, a_stride, 1},
            .b = {of.b.data, panel_columns, of.b.row_stride},
            .c = of.c.data,
            .c_stride = of.c.row_stride,
            .start_stride = of.c.row_stride};
  for (Count point = 0; point < 16; ++point) {
    if (of.add) p.start = p.c;
    product(p);
    p.a.data += of.a.point_stride;
    p.b.data += of.b.point_stride;
    p.c += of.c.point_stride;
  }
}

inline void points_to_outputs(const TileRun& tiles, Points points, const float* bias, float* y) {
  for_tiles<2>(tiles, y, points, [=](auto square, const float* row, auto at) {
    const Vec shift = bias ? at.load(bias) : Vec(0);
    transform<OutputRule>(
        [&](Count i, Count j) {
          return Vec::load_unaligned(row + (4 * i + j) * points.point_stride);
        },
        [&](Count i, Count j, Vec value) {
          if (square.has(i, j)) at.store(y + square.pixel(i, j), value + shift);
        });
  });
}

inline void filters_to_points(Filters filters, bool flipped, Points points) {
  for (Count row = 0; row < filters.rows; ++row)
    for (Count column = 0; column < filters.columns; column += lanes) {
      const float* first = filters.data + row * filters.row_stride + column * filters.column_stride;
      float* place = points.data + row * points.row_stride + column;
      Registers<9 * lanes, float> taps{};
      for (Count lane = 0; lane < smaller(lanes, filters.columns - column); ++lane)
        unrolled<9>([&](Count tap) {
          taps.at[tap * lanes + lane] = first[lane * filters.column_stride + tap];
        });
      transform<FilterRule>(
          [&](Count i, Count j) {
            return Vec::load_unaligned(taps.at + (flipped ? 8 - 3 * i - j : 3 * i + j) * lanes);
          },
          [&](Count i, Count j, Vec value) {
            value.store_unaligned(place + (4 * i + j) * points.point_stride);
          });
    }
}

inline void points_to_taps(Points points, Count rows, Count columns, Points taps, bool add) {
  for (Count row = 0; row < rows; ++row)
    for (Whole at{0}; at.offset < columns; at.offset += lanes)
      transform<FilterRuleTransposed>(
          [&](Count i, Count j) {
            return at.load(points.data + row * points.row_stride +
                           (4 * i + j) * points.point_stride);
          },
          [&](Count i, Count j, Vec value) {
            float* tap = taps.data + row * taps.row_stride + (3 * i + j) * taps.point_stride;
            at.store(tap, add ? at.load(tap) + value : value);
          });
}

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
