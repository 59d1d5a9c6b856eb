#include <torch/csrc/autograd/functions/accumulate_grad.h>
#include <torch/nn/modules/batchnorm.h>

#include <cmath>
#include <map>
#include <snug/torch.hpp>
#include <unordered_set>

#include "batches.hpp"

namespace snug_torch {
namespace {

/// The sums of the weights' gradients. Half precision would soon drop terms, so those are wide.
class Sums {
 public:
  Sums(torch::nn::Module& model, const std::vector<detail::WeakTensor>& earlier) {
    for (const at::Tensor& weight : model.parameters()) include(weight);
    for (const detail::WeakTensor& weight : earlier)
      if (auto alive = weight.lock()) include(at::Tensor(std::move(alive)));
  }

  std::vector<detail::WeakTensor> weights() const {
    std::vector<detail::WeakTensor> all;
    all.reserve(entries_.size());
    for (const auto& [key, entry] : entries_) all.emplace_back(entry.weight.getIntrusivePtr());
    return all;
  }

  /// A loss may use weights that are not the model's.
  void include_weights_of(const at::Tensor& loss) {
    std::vector<torch::autograd::Node*> pending{loss.grad_fn().get()};
    std::unordered_set<torch::autograd::Node*> seen{nullptr};
    while (!pending.empty()) {
      torch::autograd::Node* node = pending.back();
      pending.pop_back();
      if (!seen.insert(node).second) continue;
      if (const auto* leaf = dynamic_cast<torch::autograd::AccumulateGrad*>(node))
        include(leaf->variable);
      for (const torch::autograd::Edge& edge : node->next_edges())
        pending.push_back(edge.function.get());
    }
  }

  void widen() {
    for (auto& [key, entry] : entries_) {
      at::Tensor& gradient = entry.weight.mutable_grad();
      if (!gradient.defined() || gradient.itemsize() >= sizeof(float)) continue;
      entry.wide = entry.wide.defined() ? entry.wide.add_(gradient) : gradient.to(at::kFloat);
      gradient.reset();
    }
  }

  double norm() const {
    double norm = 0;
    for (const auto& [key, entry] : entries_)
      if (entry.sum().defined()) norm = std::hypot(norm, entry.sum().norm().item<double>());
    return norm;
  }

  void finish(std::int64_t divisor) {
    for (auto& [key, entry] : entries_) {
      if (entry.sum().defined())
        entry.weight.mutable_grad() = entry.sum().div_(divisor).to(entry.weight.dtype());
      entry.wide.reset();
    }
  }

 private:
  struct Entry {
    at::Tensor weight;
    at::Tensor wide;

    const at::Tensor& sum() const { return wide.defined() ? wide : weight.grad(); }
  };

  void include(const at::Tensor& weight) {
    if (entries_.try_emplace(weight.unsafeGetTensorImpl(), Entry{weight}).second)
      weight.mutable_grad().reset();
  }

  std::map<const void*, Entry> entries_;  ///< a tied weight has one
};

template <class... Norms>
bool mixes_samples(const torch::nn::Module& module) {
  const auto mixes = [](const auto* norm) {
    return norm != nullptr && (norm->is_training() || !norm->options.track_running_stats());
  };
  return (mixes(module.as<Norms>()) || ...);
}

}  // namespace

Accumulator::Accumulator(const Budgeted& model)
    : model_(model), batches_(std::make_shared<Batches>(model->settings())) {}

std::int64_t Accumulator::next_batch() { return batches_->next_batch(); }
ScheduleState Accumulator::state() const { return batches_->state(); }
void Accumulator::restore(const ScheduleState& state) { batches_->restore(state); }

std::vector<std::int64_t> Accumulator::cut(const at::Tensor& inputs) {
  namespace nn = torch::nn;
  const std::int64_t samples = inputs.size(0);
  for (const auto& module : model_->named_modules())
    if (mixes_samples<nn::BatchNorm1d, nn::BatchNorm2d, nn::BatchNorm3d>(*module.value()))
      return batches_->cut_for_batch_norm(samples, module.key(),
                                          [](const std::string& warning) { TORCH_WARN(warning); });
  // This also refuses a wrong batch, before any measuring.
  std::vector<std::int64_t> pinned =
      batches_->cut(samples, batches_->micro_batch().value_or(samples));
  if (batches_->micro_batch()) return pinned;
  return batches_->cut(samples,
                       pick_micro_batch(samples, model_->budget(), [&](std::int64_t count) {
                         return model_->plain_peak(inputs.narrow(0, 0, count));
                       }));
}

Accumulator::Update Accumulator::backward(const at::Tensor& inputs, const at::Tensor& targets,
                                          const LossFunction& loss) {
  if (inputs.dim() == 0 || targets.dim() == 0 || inputs.size(0) != targets.size(0))
    throw Error(c10::str("a batch needs tensors with one number of samples, but has ",
                         inputs.sizes(), " and ", targets.sizes()));
  const std::vector<std::int64_t> sizes = cut(inputs);
  const std::int64_t probe = batches_->probe_samples();
  BatchTotals totals{.samples = inputs.size(0)};
  Sums sums(*model_, trained_);
  const auto mean_norm = [&] { return sums.norm() / static_cast<double>(totals.counted); };
  double total = 0;
  for (std::int64_t done = 0; const std::int64_t size : sizes) {
    const auto [mean, counted] =
        loss(model_->forward(inputs.narrow(0, done, size)), targets.narrow(0, done, size));
    if (!mean.defined() || mean.numel() != 1 || counted < 0)
      throw Error("the loss function must return a scalar tensor and a count");
    sums.include_weights_of(mean);
    if (counted > 0) {
      (mean * counted).backward();
      sums.widen();
      total += mean.item<double>() * static_cast<double>(counted);
    }
    done += size;
    totals.counted += counted;
    if (done == probe && probe < totals.samples && totals.counted > 0) {
      totals.probe_counted = totals.counted;
      totals.probe_gradient_norm = mean_norm();
    }
  }
  if (totals.counted > 0) {
    totals.loss = total / static_cast<double>(totals.counted);
    if (probe > 0) totals.gradient_norm = mean_norm();  // a norm is a pass over the gradients
    sums.finish(batches_->mean() ? totals.counted : 1);
  }
  trained_ = sums.weights();
  batches_->finish(totals);
  return {totals.loss, totals.counted, sizes};
}

}  // namespace snug_torch
