#include "journal.hpp"

#include <ATen/Context.h>
#include <ATen/autocast_mode.h>
#include <ATen/core/grad_mode.h>
#include <ATen/record_function.h>
#include <c10/util/ScopeExit.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <ranges>
#include <snug/torch_plan.hpp>
#include <string_view>
#include <utility>

#include "saving.hpp"

namespace snug_torch {
namespace {

/// The journals that are being written on this thread, the innermost last.
thread_local std::vector<Journal*> open_journals;
thread_local const at::RecordFunction* outermost_op = nullptr;

void for_each_tensor(const c10::IValue& value,
                     const std::function<void(const at::Tensor&)>& visit) {
  if (value.isList())
    for (const c10::IValue& item : value.toListRef()) for_each_tensor(item, visit);
  else if (value.isTensor() && storage_of(value.toTensor()) != nullptr)
    visit(value.toTensor());
}

/// The schemas of the norms do not admit that they write their running statistics.
bool is_written(const c10::Argument& formal) {
  const c10::AliasInfo* alias = formal.alias_info();
  return (alias != nullptr && alias->isWrite()) || formal.name().starts_with("running_");
}

/// Those of an op's results that may be workspaces.
c10::ArrayRef<c10::IValue> workspaces_of(const at::RecordFunction& op) {
  struct Kernel {
    std::string_view part_of_name;
    std::size_t first_workspace;
  };
  static constexpr std::array kernels{Kernel{"_attention", 1}, Kernel{"ctc_loss", 1},
                                      Kernel{"cudnn_batch_norm", 3}, Kernel{"embedding_bag", 1},
                                      Kernel{"_rnn", 3}};
  const c10::ArrayRef<c10::IValue> results = op.outputs();
  for (const auto [part, first] : kernels)
    if (results.size() > first && std::string_view(op.name()).find(part) != std::string_view::npos)
      return results.slice(first);
  return {};
}

std::unique_ptr<at::ObserverContext> before_op(const at::RecordFunction& op) {
  if (outermost_op != nullptr || open_journals.empty() || !op.operator_name()) return nullptr;
  outermost_op = &op;
  std::optional<c10::FunctionSchema> schema;
  for (std::size_t index = 0; index < op.inputs().size(); ++index)
    for (Journal* journal : open_journals)
      journal->note_argument(op.inputs()[index], [&] {
        if (!schema) schema = op.operator_schema();
        return is_written(schema->arguments().at(index));
      });
  return nullptr;
}

void after_op(const at::RecordFunction& op, at::ObserverContext* /*context*/) {
  for (const c10::IValue& workspace : workspaces_of(op))
    for (Journal* journal : open_journals) journal->note_workspace(workspace);
  if (outermost_op != &op) return;
  outermost_op = nullptr;
  for (const c10::IValue& result : op.outputs())
    for (Journal* journal : open_journals) journal->note_result(result);
}

at::Tensor state_of(at::Generator generator) {
  const std::scoped_lock lock(generator.mutex());
  return generator.get_state();
}

at::Tensor value_of(const at::Tensor& tensor) { return tensor.variable_data().clone(); }

}  // namespace

void Journal::record(std::span<const at::Tensor> inputs, const std::function<void()>& body) {
  note_device(at::kCPU);
  for (const at::Tensor& input : inputs) {
    seen_.try_emplace(storage_of(input));
    if (input.defined()) note_device(input.device());
  }
  const at::CallbackHandle callback =
      at::addThreadLocalCallback(at::RecordFunctionCallback(before_op, after_op)
                                     .needsInputs(true)
                                     .needsOutputs(true)
                                     .scopes({at::RecordScope::FUNCTION}));
  open_journals.push_back(this);
  const auto close = c10::make_scope_exit([&] {
    open_journals.pop_back();
    at::removeCallback(callback);
    std::erase_if(seen_, [](const auto& entry) { return !entry.second.tensor.defined(); });
  });
  const at::RecordFunctionGuard enabled;
  body();
}

void Journal::replay(const std::string& name, const std::function<void()>& body) {
  for (const auto& [storage, captured] : seen_)
    if (!captured.written && version_of(captured.tensor) != captured.version)
      throw Error(name + " cannot be recomputed: a weight or another tensor of shape " +
                  c10::str(captured.tensor.sizes()) +
                  " was changed in place between the forward and the backward pass");
  const Moment now = present();
  // A cached copy of a weight would outlast the recomputation.
  const bool caches = at::autocast::is_autocast_cache_enabled();
  at::autocast::set_autocast_cache_enabled(false);
  swap_autocast();
  const auto back_to_now = c10::make_scope_exit([&] {
    swap_autocast();
    at::autocast::set_autocast_cache_enabled(caches);
    restore(now);
  });
  restore(past_);
  const at::AutoGradMode with_gradients(true);
  body();
}

bool Journal::is_captured(const at::Tensor& tensor) const {
  const auto entry = seen_.find(storage_of(tensor));
  return entry != seen_.end() && entry->second.tensor.defined();
}

bool Journal::is_workspace(const at::Tensor& tensor) const {
  return std::ranges::any_of(workspaces_, [&](const auto& storage) {
    return storage._unsafe_get_target() == storage_of(tensor);
  });
}

void Journal::note_workspace(const c10::IValue& value) {
  for_each_tensor(value, [&](const at::Tensor& tensor) {
    workspaces_.push_back(tensor.storage().getWeakStorageImpl());
  });
}

void Journal::note_argument(const c10::IValue& value, const std::function<bool()>& is_written) {
  if (value.isGenerator()) note_generator(value.toGenerator());
  for_each_tensor(value, [&](const at::Tensor& tensor) {
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return;
    const auto [entry, is_new] = seen_.try_emplace(storage_of(tensor));
    Captured& captured = entry->second;
    if (is_new) {
      captured = {tensor, version_of(tensor)};
      note_device(tensor.device());
    }
    if (!captured.tensor.defined() || !is_written()) return;
    captured.written = true;
    past_.values.push_back({tensor, value_of(tensor), version_of(tensor)});
  });
}

void Journal::note_result(const c10::IValue& value) {
  for_each_tensor(value, [&](const at::Tensor& tensor) { seen_.try_emplace(storage_of(tensor)); });
}

void Journal::note_generator(const at::Generator& generator) {
  if (generator.defined() && std::ranges::count(past_.draws, generator, &Draws::generator) == 0)
    past_.draws.push_back({generator, state_of(generator)});
}

void Journal::note_device(at::Device device) {
  if (device.is_meta()) return;
  note_generator(at::globalContext().defaultGenerator(device));
  const at::DeviceType type = device.type();
  if (at::autocast::is_autocast_available(type) &&
      std::ranges::count(autocast_, type, &Autocast::device) == 0)
    autocast_.push_back(
        {type, at::autocast::is_autocast_enabled(type), at::autocast::get_autocast_dtype(type)});
}

Journal::Moment Journal::present() const {
  Moment now = past_;
  for (Value& each : now.values)
    each = {each.target, value_of(each.target), version_of(each.target)};
  for (Draws& each : now.draws) each.state = state_of(each.generator);
  return now;
}

// Last to first, since one tensor may have been written twice.
void Journal::restore(const Moment& moment) {
  for (const Value& each : moment.values | std::views::reverse) {
    each.target.variable_data().copy_(each.value);
    if (each.target.is_inference()) continue;
    c10::VariableVersion counter = each.target.unsafeGetTensorImpl()->version_counter();
    counter.set_version(each.version);
  }
  for (Draws each : moment.draws) {
    const std::scoped_lock lock(each.generator.mutex());
    each.generator.set_state(each.state);
  }
}

void Journal::swap_autocast() {
  for (Autocast& kept : autocast_) {
    const Autocast other{kept.device, at::autocast::is_autocast_enabled(kept.device),
                         at::autocast::get_autocast_dtype(kept.device)};
    at::autocast::set_autocast_enabled(kept.device, kept.enabled);
    at::autocast::set_autocast_dtype(kept.device, kept.dtype);
    kept = other;
  }
}

}  // namespace snug_torch
