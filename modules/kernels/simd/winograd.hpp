// The transforms of Winograd's method. Each is one rule for a line, applied down and then across.
#pragma once

#include "lanes.hpp"
#include "product.hpp"
#include "winograd_rules.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// Takes `load(row, column)` to `store(row, column, value)`.
template <auto Rule, Count From, Count To>
[[gnu::always_inline, gnu::flatten]] inline void transform(auto load, auto store) {
  const auto along = [&](auto element) {
    Registers<From> line;
    unrolled<From>([&](Count i) { line.at[i] = element(i); });
    return Rule(line);
  };
  Registers<From, Registers<To>> columns;
  unrolled<From>([&](Count j) { columns.at[j] = along([&](Count i) { return load(i, j); }); });
  unrolled<To>([&](Count i) {
    const Registers<To> row = along([&](Count j) { return columns.at[j].at[i]; });
    unrolled<To>([&](Count j) { store(i, j, row.at[j]); });
  });
}

/// Where a point of a transformed tile is.
template <class Rules>
Count point_offset(Points points, Count i, Count j) {
  return (Rules::span * i + j) * points.point_stride;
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
/// The squares are a `Step` apart.
template <Count Step, Count Side>
void for_tiles(TileRun run, const float* image, Points points, auto body) {
  Count sample = run.first / (run.down * run.across);
  Count down = run.first / run.across % run.down;
  Count across = run.first % run.across;
  for (Count tile = 0; tile < run.count; ++tile) {
    const Count y = Step * down - run.top;
    const Count x = Step * across - run.left;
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
    for (Count line = 0; line < Step * run.pixel_stride; line += line_floats)
      unrolled<Step>([&](Count i) { fetch(below + i * run.width * run.pixel_stride + line); });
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

template <class Rules, Count Side, auto Rule>
void image_to_points(const TileRun& tiles, const float* image, Points points) {
  for_tiles<Rules::side, Side>(tiles, image, points, [=](auto square, float* row, auto at) {
    transform<Rule, Side, Rules::span>(
        [&](Count i, Count j) {
          return square.has(i, j) ? at.load(image + square.pixel(i, j)) : Vec(0);
        },
        [&](Count i, Count j, Vec value) {
          value.store_unaligned(row + point_offset<Rules>(points, i, j));
        });
  });
}

template <Count PointCount>
void multiply_points(const PointProducts& of) {
  const Count a_stride = of.a.row_stride;
  Product p{.rows = of.rows,
            .columns = of.columns,
            .depth = of.depth,
            .a = of.transposed ? Strips{of.a.data, 1, a_stride} : Strips{of.a.data, a_stride, 1},
            .b = {of.b.data, panel_columns, of.b.row_stride},
            .c = of.c.data,
            .c_stride = of.c.row_stride,
            .start_stride = of.c.row_stride};
  for (Count point = 0; point < PointCount; ++point) {
    if (of.add) p.start = p.c;
    product(p);
    p.a.data += of.a.point_stride;
    p.b.data += of.b.point_stride;
    p.c += of.c.point_stride;
  }
}

template <class Rules>
void points_to_outputs(const TileRun& tiles, Points points, const float* bias, float* y) {
  for_tiles<Rules::side, Rules::side>(
      tiles, y, points, [=](auto square, const float* row, auto at) {
        const Vec shift = bias ? at.load(bias) : Vec(0);
        transform<Rules::output, Rules::span, Rules::side>(
            [&](Count i, Count j) {
              return Vec::load_unaligned(row + point_offset<Rules>(points, i, j));
            },
            [&](Count i, Count j, Vec value) {
              if (square.has(i, j)) at.store(y + square.pixel(i, j), value + shift);
            });
      });
}

template <class Rules>
void filters_to_points(Filters filters, bool flipped, Points points) {
  for (Count row = 0; row < filters.rows; ++row)
    for (Count column = 0; column < filters.columns; column += lanes) {
      const float* first = filters.data + row * filters.row_stride + column * filters.column_stride;
      float* place = points.data + row * points.row_stride + column;
      Registers<9 * lanes, float> taps{};
      for (Count lane = 0; lane < smaller(lanes, filters.columns - column); ++lane)
        unrolled<9>([&](Count tap) {
          taps.at[tap * lanes + lane] = first[lane * filters.column_stride + tap];
        });
      transform<Rules::filter, 3, Rules::span>(
          [&](Count i, Count j) {
            return Vec::load_unaligned(taps.at + (flipped ? 8 - 3 * i - j : 3 * i + j) * lanes);
          },
          [&](Count i, Count j, Vec value) {
            value.store_unaligned(place + point_offset<Rules>(points, i, j));
          });
    }
}

template <class Rules>
void points_to_taps(Points points, Count rows, Count columns, Points taps, bool add) {
  for (Count row = 0; row < rows; ++row)
    for (Whole at{0}; at.offset < columns; at.offset += lanes)
      transform<Rules::filter_transposed, Rules::span, 3>(
          [&](Count i, Count j) {
            return at.load(points.data + row * points.row_stride +
                           point_offset<Rules>(points, i, j));
          },
          [&](Count i, Count j, Vec value) {
            float* tap = taps.data + row * taps.row_stride + (3 * i + j) * taps.point_stride;
            at.store(tap, add ? at.load(tap) + value : value);
          });
}

template <class Rules>
inline constexpr WinogradRoutines winograd_routines{
    .side = Rules::side,
    .points = Rules::span * Rules::span,
    .windows_to_points = image_to_points<Rules, Rules::span, Rules::window>,
    .gradients_to_points = image_to_points<Rules, Rules::side, Rules::output_transposed>,
    .multiply_points = multiply_points<Rules::span * Rules::span>,
    .points_to_outputs = points_to_outputs<Rules>,
    .filters_to_points = filters_to_points<Rules>,
    .points_to_taps = points_to_taps<Rules>};

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
