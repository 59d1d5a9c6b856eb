module;
#include <cstdint>

export module snug.kernels:embedding;

import snug.core;
import :memory;

export namespace snug::kernels {

/// Which part of a table of vectors a tile holds.
struct TableTile {
  Index first;
  Index rows;
  Index width;

  bool holds(Index row) const { return row >= first && row < first + rows; }
};

/// y[i] is the tile's row for tokens[i]. If it has none, that is others[i], or 0 with no `others`.
/// `y` may have the address of `others`.
void embed(const Cpu& cpu, const std::int32_t* tokens, Index count, TableTile tile,
           const TensorView& table, const float* others, float* y);

/// Adds row i of `dy` to the tile's gradient for tokens[i], in the order of i, unless that token is
/// `padding`. With no `tokens`, to the row for i % length.
void embedding_gradient(const Cpu& cpu, const std::int32_t* tokens, Index count, Index length,
                        TableTile tile, Index padding, const float* dy, Sum table);

}  // namespace snug::kernels
