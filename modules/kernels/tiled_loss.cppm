module;
#include <cstdint>

export module snug.kernels:tiled_loss;

import snug.core;
import :embedding;
import :loss;
import :memory;

// The cross-entropy of the logits x table^T, a tile of the table at a time. The softmax is summed
// as it goes, and rescaled whenever its maximum rises (Milakov and Gimelshein, 2018).
export namespace snug::kernels {

/// One row's softmax over the tiles so far.
struct Softmax {
  float most;
  float sum;     ///< of exp(logit - most)
  float chosen;  ///< the target's logit

  float loss() const;
};

/// `rows` of x, and their targets, against one tile.
struct Logits {
  Index rows;
  const float* x;
  const std::int32_t* targets;
  TableTile tile;
  const TensorView& table;
};

/// What the tiles so far come to. `vectors`, which only training needs, is [rows, 2, width]: the
/// table's rows weighted as in `sum`, and the target's row. They give the gradient of x.
template <class Totals, class Float>
struct Running {
  Totals* softmax = nullptr;
  Float* vectors = nullptr;
};

/// `before` is empty for the first tile, and may have the addresses of `after`.
void add_tile(const Cpu& cpu, const Logits& logits, Running<const Softmax, const float> before,
              Running<Softmax, float> after, Scratch scratch);

/// These take what all tiles came to.
void tiled_scores(Index rows, const std::int32_t* targets, const Softmax* softmax, Score* scores);
void tiled_input_gradient(const Cpu& cpu, Index rows, Index width, const std::int32_t* targets,
                          Running<const Softmax, const float> whole, float* dx);
void tile_gradient(const Cpu& cpu, const Logits& logits, const Softmax* whole, Sum table,
                   Scratch scratch);

/// For `add_tile` or `tile_gradient`.
Bytes tile_scratch(const Cpu& cpu, Index rows, TableTile tile);
Bytes tile_thread_scratch(const Cpu& cpu, Index rows, TableTile tile, DType dtype);

}  // namespace snug::kernels
