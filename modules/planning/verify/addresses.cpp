module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.verify;

import :region;
import :replay;

namespace snug {

void Replay::compute(Index index) {
  place_ = Place::Step;
  step_ = index;
  const Plan::Step& step = plan_.steps[index];
  const Problem::Op& op = problem_.ops[step.op];
  if (step.outputs.size() != op.outputs.size()) refuse("has the wrong number of addresses");
  const TiledStep* tiled = plan_.offloading.tiled_step(index);
  const auto is_streamed = [&](TensorId id, std::optional<TensorId> Stream::* role) {
    return tiled && std::ranges::count(tiled->streams, id, role) > 0;
  };

  const Range scratch =
      checked(step.scratch, tiled ? check_streams(op, *tiled) : op.scratch, std::nullopt);
  std::vector<Range> inputs;  // a streamed one takes no space of its own
  for (const TensorId id : op.inputs) {
    inputs.push_back(is_streamed(id, &Stream::input) ? Range{-1, 0} : range_of(id, read(id)));
    if (scratch.overlaps(inputs.back()))
      refuse(std::format("puts its scratch over {}, which it reads", name(id)));
  }
  if (inputs_[index].empty())
    std::ranges::transform(inputs, std::back_inserter(inputs_[index]), &Range::begin);
  if (!std::ranges::equal(inputs, inputs_[index], {}, &Range::begin))
    refuse("needs a load that does not always run");
  require_still(scratch, /*writes=*/true);
  evict(scratch, std::nullopt);

  for (std::uint32_t output = 0; output < op.outputs.size(); ++output) {
    const TensorId id = op.outputs[output];
    if (is_streamed(id, &Stream::output)) continue;
    const Range range = checked(step.outputs[output], problem_.tensors[id].bytes, id);
    if (range.overlaps(scratch)) refuse(std::format("puts its scratch over {}", name(id)));
    for (std::size_t other = 0; other < output; ++other)
      if (!is_streamed(op.outputs[other], &Stream::output) &&
          range.overlaps(range_of(op.outputs[other], step.outputs[other])))
        refuse(std::format("writes {} over {}", name(id), name(op.outputs[other])));
    check_against_inputs(op, output, range, inputs);
    write(id, range);
  }
  if (tiled) store_streams(*tiled);
}

Range Replay::checked(Bytes address, Bytes size, std::optional<TensorId> owner) const {
  if (address < 0 || size > plan_.arena_bytes || address > plan_.arena_bytes - size)
    refuse(std::format("puts {} outside the arena", name(owner)));
  if (address % problem_.alignment != 0) refuse(std::format("misaligns {}", name(owner)));
  return {address, size};
}

Bytes Replay::read(TensorId id) {
  const std::optional<Bytes> address = arena_.address_of(id);
  if (!address)
    refuse(std::format(
        "reads {} {}", name(id),
        tier_of(id).address_of(id) ? "while it is offloaded" : "after it was overwritten"));
  require_still(range_of(id, *address), /*writes=*/false);
  return *address;
}

void Replay::check_against_inputs(const Problem::Op& op, std::uint32_t output, const Range& range,
                                  std::span<const Range> inputs) const {
  const TensorId id = op.outputs[output];
  for (std::uint32_t input = 0; input < inputs.size(); ++input) {
    const bool same_address = range.begin == inputs[input].begin;
    if (problem_.tensors[id].replaces == op.inputs[input]) {
      if (!same_address) refuse(std::format("moves {} as it changes it", name(id)));
    } else if (range.overlaps(inputs[input]) &&
               (!same_address || std::ranges::count(op.in_place, InPlace{output, input}) == 0)) {
      refuse(std::format("writes {} over {}, which it reads", name(id), name(op.inputs[input])));
    }
  }
}

void Replay::write(TensorId id, const Range& range) {
  const Problem::Tensor& tensor = problem_.tensors[id];
  if (tensor.persistent && !offloaded(id) && plan_.homes[id] != range.begin)
    refuse(std::format("writes {} away from its home", name(id)));
  // The first term of a gradient is added to what the last micro-batch left.
  if (tensor.persistent && !tensor.replaces && occasion_.accumulates && read(id) != range.begin)
    refuse(std::format("moves {} as it changes it", name(id)));
  require_still(range, /*writes=*/true);
  renew(id);
  evict(range, id);
  arena_.settle(id, range.begin);
}

void Replay::renew(TensorId id) {
  arena_.forget(id);
  tier_of(id).forget(id);
  written_.push_back(id);
  latest_[id] = true;
  if (const auto earlier = problem_.tensors[id].replaces) {
    if (problem_.tensors[*earlier].has_source)
      refuse(std::format("changes {}, which has a source", name(earlier)));
    // The micro-batches' terms would be added in another order than in one segment.
    if (producer_[*earlier] && producer_[id] && problem_.tensors[id].persistent &&
        problem_.ops[*producer_[id]].phase != Phase::Update && plan_.offloading.is_layer_major() &&
        std::ranges::count(written_, *earlier) == 0)
      refuse(std::format("adds to {} in a later segment", name(earlier)));
    latest_[*earlier] = false;
  }
}

void Replay::evict(const Range& range, std::optional<TensorId> writer) {
  while (const auto victim = arena_.first_tenant(range)) {
    const bool next_version = writer && problem_.tensors[*writer].replaces == victim;
    if (problem_.tensors[*victim].persistent && !offloaded(*victim) && !next_version)
      refuse(std::format("writes {} over {}, which must last", name(writer), name(victim)));
    arena_.forget(*victim);
  }
}

}  // namespace snug
