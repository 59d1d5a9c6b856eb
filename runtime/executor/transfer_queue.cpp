module;
#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.executor;

namespace snug {

TransferQueue::TransferQueue(const Graph& graph, const Plan& plan, Space space)
    : graph_(&graph),
      space_(space),
      offloading_(plan.offloading),
      floor_(plan.floor),
      awaited_(offloading_.transfers.empty() ? 0 : plan.steps.size() + 1) {
  if (offloading_.bytes > 0 && space.tier == nullptr) throw Error("the plan needs an offload tier");
}

void TransferQueue::begin(const Segment& segment, Index micro_batch, bool is_last) {
  if (micro_batch >= offloading_.sweep) throw Error("a sweep is longer than planned");
  next_ = segment.first_transfer;
  end_ = segment.transfer_end;
  micro_batch_ = micro_batch;
  is_last_ = is_last;
}

void TransferQueue::reach(Index step, const StepContext& context) {
  if (awaited_.empty()) return;
  const Occasion occasion{context.accumulates, context.updates,
                          !context.updates || context.keeps_gradients, micro_batch_ == 0, is_last_};
  for (; next_ < end_ && offloading_.transfers[next_].start == step; ++next_) {
    const Transfer& transfer = offloading_.transfers[next_];
    if (!transfer.runs_in(occasion)) continue;
    const Bytes size = graph_->type(transfer.tensor).view(nullptr, context).bytes();
    awaited_[transfer.wait] = start(transfer.kind, transfer.tensor, transfer.slot, 0,
                                    space_.arena.subspan(transfer.address, size));
  }
  if (awaited_[step] > 0) wait(std::exchange(awaited_[step], 0));
}

Tier::Ticket TransferQueue::start(Transfer::Kind kind, TensorId id, Bytes slot, Bytes offset,
                                  std::span<std::byte> bytes) {
  Tier& tier = *space_.tier;
  if (const auto& source = graph_->tensors()[id].source)  // which no verified plan stores
    return latest_ = tier.load(*source, offset, bytes);
  if (slot >= offloading_.first_micro_batch_slot())
    slot += micro_batch_ * offloading_.micro_batch_bytes;
  const Bytes place = slot - offloading_.source_bytes + offset;
  const std::span blocks(bytes.data(), align_up(std::ssize(bytes), tier.alignment()));
  return latest_ =
             kind == Transfer::Kind::Store ? tier.store(blocks, place) : tier.load(place, blocks);
}

void TransferQueue::drain() {
  std::ranges::fill(awaited_, 0);
  if (latest_ > 0) wait(latest_);
}

void TransferQueue::stage(TensorId id, Transfer::Kind kind, Bytes offset, Bytes size) {
  wait(start(kind, id, *offloading_.slot_of(id), offset, space_.arena.subspan(floor_, size)));
}

}  // namespace snug
