module;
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

void TransferQueue::reach(Index step, const StepContext& context) {
  if (awaited_.empty()) return;
  if (step == 0) next_ = 0;
  const Occasion occasion{context.accumulates, context.updates,
                          !context.updates || context.keeps_gradients};
  const std::vector<Transfer>& transfers = offloading_.transfers;
  for (; next_ < transfers.size() && transfers[next_].start == step; ++next_)
    if (transfers[next_].runs_in(occasion))
      awaited_[transfers[next_].wait] = start(transfers[next_], context.samples);
  if (awaited_[step] > 0) space_.tier->wait(std::exchange(awaited_[step], 0));
}

void TransferQueue::drain() {
  for (Tier::Ticket& ticket : awaited_)
    if (ticket > 0) space_.tier->wait(std::exchange(ticket, 0));
}

void TransferQueue::stage(TensorId id, Transfer::Kind kind, Bytes offset, Bytes size) const {
  Tier& tier = *space_.tier;
  const std::span<std::byte> bytes = space_.arena.subspan(floor_, align_up(size, tier.alignment()));
  const Bytes slot = *offloading_.slot_of(id) + offset;
  tier.wait(kind == Transfer::Kind::Store ? tier.store(bytes, slot) : tier.load(slot, bytes));
}

Tier::Ticket TransferQueue::start(const Transfer& transfer, Index samples) const {
  const Bytes size =
      align_up(graph_->type(transfer.tensor).bytes_for(samples), space_.tier->alignment());
  const std::span<std::byte> bytes = space_.arena.subspan(transfer.address, size);
  return transfer.kind == Transfer::Kind::Store ? space_.tier->store(bytes, transfer.slot)
                                                : space_.tier->load(transfer.slot, bytes);
}

}  // namespace snug
