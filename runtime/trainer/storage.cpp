module;
#include <algorithm>
#include <array>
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

/// From `offset` on in what `read` gives, which has that dtype.
void read_as(const auto& read, Bytes offset, DType dtype, const TensorView& values) {
  if (values.dtype == dtype) {
    read(offset, std::span(values.data, values.bytes()));
    return;
  }
  std::array<float, 4096> buffer;
  for (Index at = 0; at < values.elements(); at += std::ssize(buffer)) {
    const Index count = std::min(std::ssize(buffer), values.elements() - at);
    const TensorView narrow{reinterpret_cast<std::byte*>(buffer.data()), {count}, dtype};
    read(offset + bytes_of(dtype, at), std::span(narrow.data, narrow.bytes()));
    decode(narrow, 0, std::span(values.floats() + at, count));
  }
}

}  // namespace

Storage::Storage(const config::Memory& memory, const PlanReport& plan, std::span<std::byte> host)
    : memory_(memory), host_(host), tier_(tier_for(plan)) {
  if (host.empty()) own_.emplace(plan.arena);
}

std::unique_ptr<Tier> Storage::tier_for(const PlanReport& plan) const {
  return plan.disk.is_used() ? disk_tier(*memory_.offload_dir, plan.disk.bytes) : nullptr;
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
    if (kept_.emplace_back(graph.type(id), graph.tensors()[id].source).source) continue;
    executor.read(id, [&](Index, const TensorView& values) {
      file_.append(std::span(values.data, values.bytes()));
    });
  }
}

void Spill::restore(const Graph& graph, const Executor& executor) const {
  const std::vector<TensorId> ids = graph.persistent_tensors();
  const auto write = [&](std::size_t index, const auto& read) {
    const DType dtype = kept_[index].type.dtype;
    executor.write(ids[index], [&](Index first, const TensorView& values) {
      read_as(read, bytes_of(dtype, first), dtype, values);
    });
  };
  Bytes start = 0;
  for (std::size_t index = 0; index < kept_.size(); ++index) {
    if (kept_[index].source) continue;
    write(index,
          [&](Bytes offset, std::span<std::byte> into) { file_.read(start + offset, into); });
    start += kept_[index].type.bytes_for(1);
  }
  // These come last, so that a fault in their files loses nothing that was learned.
  for (std::size_t index = 0; index < kept_.size(); ++index)
    if (const auto& source = kept_[index].source; source && !executor.reads_from_source(ids[index]))
      write(index, [&](Bytes offset, std::span<std::byte> into) { source->read(offset, into); });
}

}  // namespace snug
