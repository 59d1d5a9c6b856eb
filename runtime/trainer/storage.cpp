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

void read_widened(const File& file, Bytes offset, DType dtype, std::span<float> values) {
  std::array<float, 4096> buffer;
  while (!values.empty()) {
    const Index count = std::min(std::ssize(buffer), std::ssize(values));
    const TensorView narrow{reinterpret_cast<std::byte*>(buffer.data()), {count}, dtype};
    file.read(offset, std::span(narrow.data, narrow.bytes()));
    decode(narrow, 0, values.first(count));
    offset += narrow.bytes();
    values = values.subspan(count);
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
    executor.read(id, [&](Index, const TensorView& values) {
      file_.append(std::span(values.data, values.bytes()));
    });
    types_.push_back(graph.type(id));
  }
}

void Spill::restore(const Graph& graph, const Executor& executor) const {
  Bytes offset = 0;
  for (auto type = types_.begin(); const TensorId id : graph.persistent_tensors()) {
    executor.write(id, [&](Index first, const TensorView& values) {
      const Bytes start = offset + bytes_of(type->dtype, first);
      if (values.dtype == type->dtype)
        file_.read(start, std::span(values.data, values.bytes()));
      else
        read_widened(file_, start, type->dtype, std::span(values.floats(), values.elements()));
    });
    offset += type++->bytes_for(1);
  }
}

}  // namespace snug
