#include "segment.hpp"

#include <set>
#include <snug/torch_plan.hpp>

namespace snug_torch {
namespace {

/// The rest of a recomputation would save nothing more. No std::exception, which code may catch.
struct Complete {};

}  // namespace

void Slot::fill(const at::Tensor& tensor) {
  tensor_ = tensor.detach();
  version_ = version_of(tensor);
}

at::Tensor Slot::get(const std::string& owner) const {
  if (is_empty()) throw Error(owner + " lost its activations to an earlier error; run it again");
  if (version_of(tensor_) != version_)
    throw Error("a tensor of shape " + c10::str(tensor_.sizes()) + " that " + owner +
                " saved for its gradient has been modified by an inplace operation");
  return tensor_;
}

void Segment::run(std::span<const at::Tensor> inputs, const std::function<void()>& body,
                  const Policy& policy) {
  const Saving saving([&](const at::Tensor& tensor) -> Unpack {
    const auto slot = std::make_shared<Slot>();
    saved_.push_back({slot, tensor.sizes().vec(), tensor.scalar_type()});
    if (storage_of(tensor) != nullptr && !journal_.is_captured(tensor)) return policy(slot, tensor);
    slot->fill(tensor);
    return [slot, name = name_] { return slot->get(name); };
  });
  journal_.record(inputs, body);
}

void Segment::repeat(const std::function<void()>& body, bool fills, bool finish) {
  std::set<std::size_t> wanted;
  for (std::size_t turn = 0; fills && turn < saved_.size(); ++turn)
    if (const auto slot = saved_[turn].slot.lock(); slot && slot->is_empty() && !slot->view)
      wanted.insert(turn);
  if (wanted.empty() && !finish) return;

  std::size_t turn = 0;
  const Saving saving([&](const at::Tensor& tensor) -> Unpack {
    if (turn == saved_.size() || tensor.sizes() != saved_[turn].sizes ||
        tensor.scalar_type() != saved_[turn].dtype)
      refuse_other_result();
    if (const auto slot = saved_[turn].slot.lock(); wanted.erase(turn) > 0 && slot)
      slot->fill(tensor);
    ++turn;
    if (wanted.empty() && !finish) throw Complete{};  // NOLINT(bugprone-std-exception-baseclass)
    return [name = name_]() -> at::Tensor {
      throw Error(name + " takes gradients inside its forward pass");
    };
  });
  try {
    journal_.replay(name_, body);
  } catch (const Complete&) {
    return;
  }
  if (turn != saved_.size()) refuse_other_result();
}

void Segment::fill_views(const at::Tensor& input) const {
  for (const Entry& entry : saved_)
    if (const auto slot = entry.slot.lock(); slot && slot->view) {
      if (!input.defined()) refuse_other_result();
      slot->fill(input.as_strided(entry.sizes, slot->view->strides,
                                  input.storage_offset() + slot->view->offset));
    }
}

void Segment::refuse_other_result() const {
  throw Error(name_ +
              " saved other tensors when it was recomputed; it must do the same again, so keep "
              "its mode and any state outside tensors as they are until the backward pass");
}

bool lies_in(const at::Tensor& tensor, const at::Tensor& input) {
  return storage_of(tensor) == storage_of(input) && tensor.dtype() == input.dtype() &&
         tensor.is_conj() == input.is_conj() && tensor.is_neg() == input.is_neg();
}

}  // namespace snug_torch
