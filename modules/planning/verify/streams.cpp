// The operands of a tiled step that stay in the tier.
module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.verify;

import :region;
import :replay;

namespace snug {

Bytes Replay::check_streams(const Problem::Op& op, const TiledStep& tiled) {
  ByAxis<bool> is_cut;
  checked(0, op.scratch, std::nullopt);
  Bytes end =
      op.scratch + (tiled.units.weights > 0 ? checked(0, op.tile_scratch, std::nullopt).size : 0);
  for (std::size_t index = 0; index < tiled.streams.size(); ++index) {
    const Stream& stream = tiled.streams[index];
    if ((!stream.input && !stream.output) ||
        (stream.input && std::ranges::count(op.inputs, *stream.input) == 0) ||
        (stream.output && std::ranges::count(op.outputs, *stream.output) == 0))
      refuse("streams what is not its operand");
    const TensorId id = stream.tensor();
    const Range window = checked(stream.window, window_bytes(op, tiled, stream), id);
    if (window.begin < end)
      refuse(std::format("puts the tiles of {} over other scratch", name(id)));
    end = window.begin + window.size;
    is_cut[op.cut_of(id)->axis] = true;

    const Range slot = checked_slot(id, stream.slot);
    for (const Stream& other : std::span(tiled.streams).first(index))
      if (slot.overlaps(range_of(other.tensor(), other.slot)))
        refuse(std::format("streams {} over {}", name(id), name(other.tensor())));
    require_movable(id);
    // The first term of a gradient is added to what the last micro-batch left.
    if (stream.input || (problem_.tensors[id].persistent && occasion_.accumulates))
      require_in_slot(id, slot.begin);
    if (stream.output) check_overwrite(op, stream);
  }
  if (is_cut.activations != (tiled.units.activations != 0) ||
      is_cut.weights != (tiled.units.weights != 0))
    refuse("has tiles of nothing that it streams");
  return end;
}

Bytes Replay::window_bytes(const Problem::Op& op, const TiledStep& tiled,
                           const Stream& stream) const {
  const TensorId id = stream.tensor();
  const Problem::Cut* cut = op.cut_of(id);
  if (!cut || cut->unit_bytes < 1)
    refuse(std::format("streams {}, which it needs whole", name(id)));
  // With a single tile, the next round would load it before this one had stored it.
  const Index units = tiled.units[cut->axis];
  if (units < 1 || units > (problem_.tensors[id].bytes - 1) / cut->unit_bytes)
    refuse(std::format("streams {} in fewer than two tiles", name(id)));
  const Bytes tile = checked(0, units * cut->unit_bytes, id).size;
  if (tile % problem_.alignment != 0) refuse(std::format("misaligns the tiles of {}", name(id)));
  return checked_multiply(2, tile);
}

void Replay::check_overwrite(const Problem::Op& op, const Stream& stream) const {
  const TensorId id = *stream.output;
  const Problem::Tensor& tensor = problem_.tensors[id];
  require_movable(id);
  if (tensor.replaces && tensor.replaces != stream.input)
    refuse(std::format("moves {} as it changes it", name(id)));
  if (!stream.input) return;
  const Problem::Cut* from = op.cut_of(*stream.input);
  const Problem::Cut* to = op.cut_of(id);
  bool may = to != nullptr && to->axis == from->axis && to->unit_bytes == from->unit_bytes &&
             tensor.bytes == problem_.tensors[*stream.input].bytes;
  const auto output =
      static_cast<std::uint32_t>(std::ranges::find(op.outputs, id) - op.outputs.begin());
  for (std::uint32_t input = 0; input < op.inputs.size() && !tensor.replaces; ++input)
    if (op.inputs[input] == stream.input &&
        std::ranges::count(op.in_place, InPlace{output, input}) == 0)
      may = false;
  if (!may) refuse(std::format("writes {} over {}, which it reads", name(id), name(stream.input)));
}

void Replay::store_streams(const TiledStep& tiled) {
  for (const Stream& stream : tiled.streams) {
    if (!stream.output) continue;
    renew(*stream.output);
    store(*stream.output, checked_slot(*stream.output, stream.slot));
  }
}

}  // namespace snug
