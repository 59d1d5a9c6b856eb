// Trains a model with an optimizer under several plans, and compares the weights.
module;
#include <filesystem>
#include <format>
#include <fstream>
#include <functional>
#include <iterator>
#include <string>
#include <utility>
#include <vector>

module snug.commands;

import snug.ranks;
import snug.snapshots;

namespace snug {
namespace {

/// The first matrix is large enough to be streamed in tiles.
constexpr const char* sample_run = R"({
  "model": {"type": "sequential", "input": [1100], "layers": [
    {"type": "linear", "out": 1000}, {"type": "layer_norm"}, {"type": "linear", "out": 3}]},
  "data": {"format": "synthetic", "samples": 32},
  "train": {"steps": 3, "batch": 8},
  "threads": 1})";

using Settings = std::vector<std::string>;

class Runs {
 public:
  Runs(const Plugin& plugin, const std::string& options, std::filesystem::path folder)
      : folder_(std::move(folder)), plugin_(plugin), options_(options) {}

  TrainReport train(const std::string& name, const Settings& settings, bool resumes = false) const {
    config::Run run = config::parse_run(sample_run, folder_ / "run.json", settings);
    run.plugins = {plugin_.file};
    run.optimizer.type = plugin_.name;
    run.optimizer.options = options_;
    run.output.dir = folder_ / name;
    Ranks alone;
    return train_run(std::move(run), alone, {.resume = resumes});
  }

  /// In the least budget. That counts the process's peak so far, so no larger run may come first.
  PlanReport train_offloaded(const std::string& name) const {
    const std::string offload = config::path_setting("memory.offload.dir", folder_);
    Bytes budget = 1;
    // A refusal leaves this process a little larger, so its minimum may be refused in turn.
    for (int tries = 1;; ++tries) {
      try {
        return train(name, {offload, std::format("memory.budget={}", budget)}).plan;
      } catch (const BudgetError& refusal) {
        if (tries == 4) throw;
        budget = refusal.minimum;
      }
    }
  }

  void require_same(const std::string& name, const std::string& other) const {
    const auto weights = [&](const std::string& run) {
      std::ifstream file(weights_in(folder_ / run), std::ios::binary);
      return std::string(std::istreambuf_iterator(file), {});
    };
    if (weights(name) != weights(other)) throw InputError("the weights differ from a plain run's");
  }

 private:
  std::filesystem::path folder_;
  const Plugin& plugin_;
  const std::string& options_;
};

}  // namespace

void check_training(const Plugin& plugin, const std::string& options,
                    const std::filesystem::path& folder, const Checker& check) {
  const Runs runs(plugin, options, folder);
  const bool trains = check("tiles and offload", [&] {
    const PlanReport plan = runs.train_offloaded("offloaded");
    runs.train("plain", {});
    runs.require_same("offloaded", "plain");
    return std::format("{} ops ran in tiles", plan.disk.tiled_ops);
  });
  if (!trains) return;
  check("accumulation and threads, against updates inside backward", [&] {
    runs.train("split", {"accumulation.micro_batch=3", "threads=3"});
    runs.require_same("split", "plain");
    return "";
  });
  check("clipping", [&] {
    const std::string clip = "optimizer.clip_norm=0.01";
    runs.train("clipped", {clip});
    runs.train("clipped-split", {clip, "accumulation.micro_batch=3", "threads=2"});
    runs.require_same("clipped-split", "clipped");
    return "";
  });
  check("resuming", [&] {
    runs.train("resumed", {"train.steps=1"});
    runs.train("resumed", {}, /*resumes=*/true);
    runs.require_same("resumed", "plain");
    return "";
  });
}

}  // namespace snug
