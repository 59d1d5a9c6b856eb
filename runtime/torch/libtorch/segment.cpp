#include "segment.hpp"

#include <map>
#include <snug/torch_plan.hpp>

namespace snug_torch {
namespace {

/// The rest of a recomputation would save nothing more. No std::exception, which code may catch.
struct Complete {};

using Filling = std::pair<std::shared_ptr<Slot>, at::Tensor>;

/// Fills in nothing, unless all are what they were at first.
bool refill(std::span<const Filling> found) {
  std::vector<at::Tensor> tensors;
  std::vector<Fingerprint> expected;
  for (const auto& [slot, tensor] : found)
    if (slot->fingerprint) {
      tensors.push_back(tensor);
      expected.push_back(*slot->fingerprint);
    }
  if (fingerprints(tensors) != expected) return false;
  for (const auto& [slot, tensor] : found) slot->fill(tensor);
  return true;
}

}  // namespace

void Slot::fill(const at::Tensor& tensor) {
  tensor_ = tensor.detach();
  version_ = version_of(tensor);
}

void Slot::drop() {
  spoiled_ = is_spoiled();
  clear();
}

at::Tensor Slot::get(const std::string& owner) const {
  if (is_spoiled())
    throw Error("a tensor that " + owner +
                " saved for its gradient has been modified by an inplace operation");
  if (is_empty()) throw Error(owner + " lost its activations to an earlier error; run it again");
  return tensor_;
}

void Segment::run(std::span<const at::Tensor> inputs, const std::function<void()>& body,
                  const Access& access) {
  const Saving saving([&](const at::Tensor& tensor) -> Unpack {
    const auto slot = std::make_shared<Slot>();
    const bool stays = storage_of(tensor) == nullptr || journal_.is_captured(tensor);
    saved_.push_back({slot, tensor.sizes().vec(), tensor.scalar_type(), stays});
    slot->fill(tensor);
    if (!stays) return access(slot);
    return [slot, name = name_] { return slot->get(name); };
  });
  journal_.record(inputs, body);
}

void Segment::drop(const at::Tensor& input, bool all) {
  std::vector<std::shared_ptr<Slot>> checked;
  std::vector<at::Tensor> tensors;
  for (const Entry& entry : saved_) {
    const auto slot = entry.slot.lock();
    if (!slot || slot->is_empty() || entry.stays) continue;
    const at::Tensor tensor = slot->peek();
    if (input.defined() && lies_in(tensor, input))
      slot->view = {tensor.strides().vec(), tensor.storage_offset() - input.storage_offset()};
    else if (!all)
      continue;
    slot->drop();
    if (journal_.is_workspace(tensor)) continue;
    checked.push_back(slot);
    tensors.push_back(tensor);
  }
  for (std::size_t index = 0; Fingerprint& fingerprint : fingerprints(tensors))
    checked[index++]->fingerprint = std::move(fingerprint);
}

void Segment::repeat(const std::function<void()>& body, bool fills, bool finish) {
  std::map<std::size_t, std::shared_ptr<Slot>> wanted;
  for (std::size_t turn = 0; fills && turn < saved_.size(); ++turn)
    if (const auto slot = saved_[turn].slot.lock();
        slot && slot->is_empty() && !slot->view && !slot->is_spoiled())
      wanted[turn] = slot;
  if (wanted.empty() && !finish) return;

  std::vector<Filling> found;
  std::size_t turn = 0;
  const Saving saving([&](const at::Tensor& tensor) -> Unpack {
    if (turn == saved_.size() || tensor.sizes() != saved_[turn].sizes ||
        tensor.scalar_type() != saved_[turn].dtype)
      refuse_other_result();
    if (const auto entry = wanted.extract(turn++)) {
      found.emplace_back(entry.mapped(), tensor.detach());
      // If they differ, the rest decides: RReLU saves its noise before it draws that.
      if (wanted.empty() && !finish && refill(found))
        throw Complete{};  // NOLINT(bugprone-std-exception-baseclass)
    }
    return [name = name_]() -> at::Tensor {
      throw Error(name + " takes gradients inside its forward pass");
    };
  });
  try {
    journal_.replay(name_, body);
  } catch (const Complete&) {
    return;
  }
  if (turn != saved_.size() || !refill(found)) refuse_other_result();
}

void Segment::fill_views(const at::Tensor& input) const {
  std::vector<Filling> found;
  for (const Entry& entry : saved_)
    if (const auto slot = entry.slot.lock(); slot && slot->view && !slot->is_spoiled()) {
      if (!input.defined()) refuse_other_result();
      found.emplace_back(slot, input.as_strided(entry.sizes, slot->view->strides,
                                                input.storage_offset() + slot->view->offset));
    }
  if (!refill(found))
    throw Error("the input of " + name_ +
                " is not what the block saved of it; it must not write over its input unless it "
                "did so when it was measured");
}

void Segment::refuse_other_result() const {
  throw Error(name_ +
              " saved other tensors when it was recomputed, so its gradients would be wrong; keep "
              "its mode and any state outside tensors as they are until the backward pass");
}

bool lies_in(const at::Tensor& tensor, const at::Tensor& input) {
  return storage_of(tensor) == storage_of(input) && tensor.dtype() == input.dtype() &&
         tensor.is_conj() == input.is_conj() && tensor.is_neg() == input.is_neg();
}

}  // namespace snug_torch
