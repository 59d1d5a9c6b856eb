module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.executor;

namespace snug {

using enum TileAxis;

TiledKernel::TiledKernel(const Graph& graph, const Graph::Node& node, const TiledStep& tiled,
                         std::byte* scratch) {
  const OpTraits traits = node.op.traits();
  streams_.reserve(tiled.streams.size());
  for (const Stream& stream : tiled.streams) {
    const TensorType type = graph.type(stream.tensor());
    const Rows rows = rows_for_tiles(traits, type).value();
    const auto output = std::ranges::find(node.outputs, stream.output) - node.outputs.begin();
    streams_.push_back({stream, rows.axis, type.dtype, rows.width, scratch + stream.window,
                        static_cast<std::size_t>(output)});
    tile_rows_[rows.axis] = tiled.units[rows.axis] * rows.unit;
  }
  for (std::size_t index = 0; index < node.inputs.size() + node.outputs.size(); ++index) {
    const bool is_input = index < node.inputs.size();
    const TensorId id = is_input ? node.inputs[index] : node.outputs[index - node.inputs.size()];
    if (!is_input && !graph.type(id).per_sample) sums_ |= 1U << (index - node.inputs.size());
    const std::optional<Rows> rows = rows_for_tiles(traits, graph.type(id));
    if (!rows || traits.needs_whole(index) || tile_rows_[rows->axis] == 0) continue;
    const Index count = graph.type(id).shape.elements() / rows->width;
    if (const Index others = std::exchange(rows_[rows->axis], count);
        others != 0 && others != count)
      throw Error('"' + node.name + "\" cannot take tiles of operands whose rows differ");
    Operand& operand = operands_.emplace_back(index, *rows);
    const auto stream =
        std::ranges::find(tiled.streams, id, is_input ? &Stream::input : &Stream::output);
    if (stream != tiled.streams.end()) operand.stream = stream - tiled.streams.begin();
  }
}

Slice TiledKernel::rows_of(TileAxis axis, Index tile) const {
  const Index first = tile % tiles(axis) * tile_rows_[axis];
  return {first, std::min(tile_rows_[axis], rows_[axis] - first)};
}

std::span<std::byte> TiledKernel::buffer(const Buffers& buffers, Index number) const {
  return {buffers.window + number % 2 * buffers.bytes_for(tile_rows_[buffers.axis]),
          static_cast<std::size_t>(buffers.bytes_for(rows_of(buffers.axis, number).count))};
}

void TiledKernel::copy(Buffers& buffers, Transfer::Kind kind, Index number,
                       TransferQueue& transfers) const {
  buffers.ready[number % 2] = transfers.start(
      kind, buffers.stream.tensor(), buffers.stream.slot,
      buffers.bytes_for(rows_of(buffers.axis, number).first), buffer(buffers, number));
}

void TiledKernel::fetch(Buffers& buffers, Index number, const Call& call,
                        TransferQueue& transfers) const {
  const Index round = number / tiles(buffers.axis);
  if (round >= (buffers.axis == Weights ? tiles(Activations) : 1)) return;
  if (buffers.stream.input || round > 0 || call.adds(buffers.output))
    copy(buffers, Transfer::Kind::Load, number, transfers);
}

void TiledKernel::point_at(ByAxis<Index> number, std::span<TensorView> views) const {
  for (const auto& [index, rows, stream, whole] : operands_) {
    const auto [first, count] = rows_of(rows.axis, number[rows.axis]);
    TensorView& view = views[index];
    view.shape = {count, rows.width};
    view.data = stream ? buffer(streams_[*stream], number[rows.axis]).data()
                       : whole + bytes_of(view.dtype, first * rows.width);
  }
}

void TiledKernel::run(const BoundNode& kernel, Call call, std::span<TensorView> views,
                      TransferQueue& transfers) {
  for (Operand& operand : operands_) {
    operand.whole = views[operand.index].data;
    rows_[operand.rows.axis] = views[operand.index].elements() / operand.rows.width;
  }
  for (const Index number : {0, 1})
    for (Buffers& buffers : streams_) fetch(buffers, number, call, transfers);

  for (Index turn = 0; turn < tiles(Activations) * tiles(Weights); ++turn) {
    const ByAxis<Index> number{turn / tiles(Weights), turn};
    for (const Buffers& buffers : streams_) transfers.wait(buffers.ready[number[buffers.axis] % 2]);
    point_at(number, views);
    if (tile_rows_.weights > 0) call.tile = Tile{rows_of(Weights, turn).first, rows_.weights};
    if (number.activations > 0) call.adding |= sums_;
    kernel.run(call);

    for (Buffers& buffers : streams_) {
      if (buffers.axis == Activations && (turn + 1) % tiles(Weights) != 0) continue;
      const Index done = number[buffers.axis];
      if (buffers.stream.output) copy(buffers, Transfer::Kind::Store, done, transfers);
      fetch(buffers, done + 2, call, transfers);
    }
  }
  for (const Buffers& buffers : streams_) transfers.wait(std::ranges::max(buffers.ready));
}

}  // namespace snug
