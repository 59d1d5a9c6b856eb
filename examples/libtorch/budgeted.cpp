// A libtorch model under a budget.
#include <torch/torch.h>

#include <iostream>
#include <snug/torch.hpp>

namespace nn = torch::nn;

namespace {

void checkpoint_by_hand() {
  nn::Linear gate(64, 64);
  const torch::Tensor x = torch::randn({8, 64});
  const torch::Tensor y = torch::randn({8, 64});

  const auto mix = [gate](const torch::Tensor& a, const torch::Tensor& b) mutable {
    return torch::dropout(gate(a).sigmoid(), 0.1, true) * b;
  };
  snug_torch::checkpoint(mix, x, y).sum().backward();

  std::cout << "gradient norm " << gate->weight.grad().norm().item<float>() << "\n";
}

void train_in_a_budget() {
  nn::Sequential layers;
  for (int block = 0; block < 6; ++block) {
    layers->push_back(nn::Linear(128, 128));
    layers->push_back(nn::LayerNorm(nn::LayerNormOptions({128})));
    layers->push_back(nn::GELU());
  }
  layers->push_back(nn::Linear(128, 4));
  const torch::Tensor inputs = torch::randn({2048, 128});
  const torch::Tensor targets = inputs.narrow(1, 0, 4).argmax(1);

  snug_torch::Budgeted model(layers, R"({"memory": {"budget": "7MiB"}, "train": {"batch": 2048}})");
  std::cout << model->plan(inputs).text << "\n";
  torch::cross_entropy_loss(model(inputs), targets).backward();

  torch::optim::AdamW optimizer(model->parameters());
  snug_torch::Accumulator accumulator(model);
  const auto loss = [](const torch::Tensor& outputs, const torch::Tensor& wanted) {
    return snug_torch::Accumulator::Loss{torch::cross_entropy_loss(outputs, wanted),
                                         wanted.ne(-100).sum().item<std::int64_t>()};
  };
  for (int step = 0; step < 30; ++step) {
    const auto update = accumulator.backward(inputs, targets, loss);
    optimizer.step();
    std::cout << "loss " << update.loss << " in " << update.micro_batches.size() << " parts\n";
  }
}

}  // namespace

int main() try {
  torch::manual_seed(0);
  checkpoint_by_hand();
  train_in_a_budget();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
