#include "saving.hpp"

#include <torch/csrc/autograd/engine.h>

#include <algorithm>
#include <memory>
#include <snug/torch_plan.hpp>
#include <utility>

namespace snug_torch {
namespace {

namespace autograd = torch::autograd;

thread_local const Pack* current_pack = nullptr;

class Hooks final : public autograd::SavedVariableHooks {
 public:
  void call_pack_hook(const at::Tensor& tensor) override { unpack_ = (*current_pack)(tensor); }
  at::Tensor call_unpack_hook() override { return unpack_(); }

 private:
  Unpack unpack_;
};

/// Autograd asks its engine for hooks, and libtorch's has none. This differs in nothing else.
class HookedEngine final : public autograd::Engine {
 public:
  static autograd::Engine& instance() {
    static HookedEngine engine;
    return engine;
  }

  std::unique_ptr<autograd::SavedVariableHooks> get_default_saved_variable_hooks() override {
    return current_pack != nullptr ? std::make_unique<Hooks>() : nullptr;
  }
};

void install_engine() {
  const autograd::Engine* present = &autograd::Engine::get_default_engine();
  if (present == &HookedEngine::instance()) return;
  if (present != &autograd::Engine::get_base_engine())
    throw Error(
        "this process has its own autograd engine, as Python's is; there, use the package "
        "snug_torch");
  autograd::set_default_engine_stub(HookedEngine::instance);
}

}  // namespace

Saving::Saving(Pack pack) : pack_(std::move(pack)), outer_(current_pack) {
  install_engine();
  current_pack = &pack_;
}

Saving::~Saving() { current_pack = outer_; }

const void* storage_of(const at::Tensor& tensor) {
  return tensor.defined() && tensor.has_storage() ? tensor.storage().unsafeGetStorageImpl()
                                                  : nullptr;
}

std::int64_t version_of(const at::Tensor& tensor) {
  return tensor.is_inference() ? 0 : tensor._version();
}

at::Tensor duplicate(const at::Tensor& tensor) {
  if (tensor.layout() != at::kStrided || std::ranges::count(tensor.strides(), 0) > 0)
    return tensor.clone();
  return tensor.new_empty_strided(tensor.sizes(), tensor.strides()).copy_(tensor);
}

}  // namespace snug_torch
