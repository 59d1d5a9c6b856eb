module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

export module snug.executor:tiled_kernel;

import snug.graph;
import snug.os;
import snug.schedule;
import :transfer_queue;

namespace snug {

/// Runs an op once for each tile. Each stream has two buffers, so that the tier fills or empties
/// one while the kernel works in the other.
class TiledKernel {
 public:
  /// `scratch` is the step's, and has the streams' windows.
  TiledKernel(const Graph& graph, const Graph::Node& node, const TiledStep& tiled,
              std::byte* scratch);

  /// `views` are the call's operands, whole. It changes them.
  void run(const BoundNode& kernel, Call call, std::span<TensorView> views,
           TransferQueue& transfers);

 private:
  /// One that is cut into tiles.
  struct Operand {
    std::size_t index;
    Rows rows;
    std::optional<std::size_t> stream;
    std::byte* whole = nullptr;  ///< in this run, if it is not streamed
  };

  struct Buffers {
    Stream stream;
    TileAxis axis;
    DType dtype;
    Index width;
    std::byte* window;
    std::size_t output;  ///< its number, if it is one
    std::array<Tier::Ticket, 2> ready{};

    Bytes bytes_for(Index rows) const { return bytes_of(dtype, rows * width); }
  };

  Index tiles(TileAxis axis) const {
    return tile_rows_[axis] > 0 ? divide_up(rows_[axis], tile_rows_[axis]) : 1;
  }
  Slice rows_of(TileAxis axis, Index tile) const;
  /// A stream's tiles are numbered through all the rounds in which the weights pass.
  std::span<std::byte> buffer(const Buffers& buffers, Index number) const;
  void copy(Buffers& buffers, Transfer::Kind kind, Index number, TransferQueue& transfers) const;
  void fetch(Buffers& buffers, Index number, const Call& call, TransferQueue& transfers) const;
  /// Makes the views those of the tiles with these numbers.
  void point_at(ByAxis<Index> number, std::span<TensorView> views) const;

  std::vector<Operand> operands_;
  std::vector<Buffers> streams_;
  ByAxis<Index> tile_rows_;  ///< 0 for an axis that is not cut
  ByAxis<Index> rows_;       ///< in this run
  std::uint32_t sums_ = 0;   ///< a bit for each output that is not per sample
};

}  // namespace snug
