module;
#include <format>
#include <optional>
#include <string>
#include <vector>

module snug.verify;

import :region;
import :replay;

namespace snug {

Range Replay::checked_slot(TensorId id, Bytes slot) const {
  const Range range = range_of(id, slot);
  const Offloading& offloading = plan_.offloading;
  const Bytes own = offloading.first_micro_batch_slot();
  Range part{offloading.source_bytes, own - offloading.source_bytes};
  if (is_own(id)) part = {own, offloading.micro_batch_bytes};
  if (problem_.tensors[id].has_source) part = {0, offloading.source_bytes};
  if (slot < part.begin || slot - part.begin > part.size - range.size)
    refuse(std::format("puts {} outside the tier, or outside its part of it", name(id)));
  if (slot % problem_.alignment != 0) refuse(std::format("misaligns {}", name(id)));
  return range;
}

void Replay::transfer_before(Index step, const Segment& segment) {
  const std::vector<Transfer>& transfers = plan_.offloading.transfers;
  for (; started_ < segment.transfer_end && transfers[started_].start <= step; ++started_) {
    const Transfer& transfer = transfers[started_];
    place_ = Place::Transfer;
    if (transfer.start < step || transfer.wait < step) refuse("is out of order");
    if (!problem_.tensors.contains(transfer.tensor)) refuse("names no tensor");
    checked(transfer.address, problem_.tensors[transfer.tensor].bytes, transfer.tensor);
    checked_slot(transfer.tensor, transfer.slot);
    if (transfer.runs_in(occasion_)) start(transfer);
  }
  std::erase_if(in_flight_, [&](const Transfer& transfer) { return transfer.wait == step; });
}

// Transfers run in order, so to each other they seem to be done as soon as they start.
void Replay::start(const Transfer& transfer) {
  TensorId id = transfer.tensor;
  // Without the update, the space still holds the version that an update op writes over.
  if (const auto earlier = problem_.tensors[id].replaces;
      earlier && !occasion_.updates && latest_[*earlier])
    id = *earlier;
  const Range space = checked(transfer.address, problem_.tensors[id].bytes, id);
  const Range slot = checked_slot(id, transfer.slot);
  require_movable(id);
  if (transfer.kind == Transfer::Kind::Store) {
    if (arena_.address_of(id) != space.begin)
      refuse(std::format("stores {} from where it is not", name(id)));
    store(id, slot);
  } else {
    require_in_slot(id, slot.begin);
    evict(space, id);
    arena_.settle(id, space.begin);
  }
  in_flight_.push_back(transfer);
}

void Replay::require_movable(TensorId id) const {
  if (problem_.tensors[id].persistent && !offloaded(id))
    refuse(std::format("moves {}, which has a home", name(id)));
  if (problem_.tensors[id].result) refuse(std::format("moves {}, which is a result", name(id)));
}

void Replay::require_in_slot(TensorId id, Bytes slot) {
  if (tier_of(id).address_of(id) != slot)
    refuse(std::format("loads {} from where it is not", name(id)));
}

void Replay::store(TensorId id, const Range& slot) {
  if (problem_.tensors[id].has_source)
    refuse(std::format("stores {}, which has a source", name(id)));
  Region& tier = tier_of(id);
  while (const auto victim = tier.first_tenant(slot)) tier.forget(*victim);
  tier.settle(id, slot.begin);
}

void Replay::require_still(const Range& range, bool writes) const {
  for (const Transfer& transfer : in_flight_) {
    const bool loading = transfer.kind == Transfer::Kind::Load;
    if ((writes || loading) && range.overlaps(range_of(transfer.tensor, transfer.address)))
      refuse(std::format("{} {} without waiting for its {}", writes ? "writes over" : "reads",
                         name(transfer.tensor), loading ? "load" : "store"));
  }
}

void Replay::require_stored() const {
  for (const TensorId id : problem_.tensors.ids()) {
    const Problem::Tensor& tensor = problem_.tensors[id];
    const std::optional<Bytes> slot = plan_.offloading.slot_of(id);
    if (tensor.replaces && slot != plan_.offloading.slot_of(*tensor.replaces))
      refuse(std::format("finds {} in two slots", name(id)));
    const bool lasts = tensor.kind != TensorKind::Gradient || occasion_.carries;
    if (slot && latest_[id] && lasts && tier_.address_of(id) != slot)
      refuse(std::format("does not find {} in its slot", name(id)));
  }
}

}  // namespace snug
