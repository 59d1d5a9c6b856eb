module;
#include <cstddef>
#include <memory>
#include <span>
#include <utility>
#include <vector>

module snug.trainer;

namespace snug {
namespace {

File spill_file(const config::Memory& memory) {
  if (!memory.offload_dir) return File::temporary("the weights");
  File::create_folder(*memory.offload_dir);  // no plan may have needed it yet
  return File::nameless(*memory.offload_dir, "the weights");
}

}  // namespace

Storage::Storage(const config::Memory& memory, const PlanReport& plan, std::span<std::byte> host)
    : memory_(memory), host_(host), tier_(tier_for(plan)) {
  if (host.empty()) own_.emplace(plan.arena);
}

std::unique_ptr<Tier> Storage::tier_for(const PlanReport& plan) const {
  return plan.disk.bytes > 0 ? disk_tier(*memory_.offload_dir, plan.disk.bytes) : nullptr;
}

void Storage::release_after(Bytes kept) const {
  if (own_) own_->release_after(kept);
}

void Storage::resize(const PlanReport& plan, Bytes kept) {
  std::unique_ptr<Tier> tier = tier_for(plan);  // first, so that a full disk changes nothing
  if (own_) own_->resize(plan.arena, kept);
  tier_ = std::move(tier);
}

Spill::Spill(const config::Memory& memory, const Graph& graph, const Executor& executor)
    : file_(spill_file(memory)) {
  for (const TensorId id : graph.persistent_tensors()) {
    const TensorView value = executor.read(id);
    file_.append(std::span(value.data, value.bytes()));
    types_.push_back(graph.type(id));
  }
}

void Spill::restore(const Graph& graph, const Executor& executor) const {
  Bytes offset = 0;
  for (auto type = types_.begin(); const TensorId id : graph.persistent_tensors()) {
    executor.write(id, [&](const TensorView& value) {
      if (value.dtype == type->dtype) {
        file_.read(offset, std::span(value.data, value.bytes()));
        return;
      }
      std::vector<std::byte> bytes(type->bytes_for(1) / value.shape[0]);
      for (Index row = 0; row < value.shape[0]; ++row) {
        const TensorView wide = value.row(row);
        file_.read(offset + row * std::ssize(bytes), bytes);
        decode({bytes.data(), wide.shape, type->dtype}, 0,
               std::span(wide.floats(), wide.elements()));
      }
    });
    offset += type++->bytes_for(1);
  }
}

}  // namespace snug
