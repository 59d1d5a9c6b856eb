module;
#include <cmath>
#include <cstddef>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.commands;

namespace snug {
namespace {

constexpr Index configured_batch = 32;
constexpr Index pinned_micro_batch = 8;
constexpr Index updates = 400;

/// A run whose loss falls and then stalls, and whose gradients grow noisier.
UpdateObservation observation(const BatchSchedule& schedule, Index update, Index samples) {
  const double signal = 1 / static_cast<double>(update);
  const auto norm = [&](Index count) { return std::sqrt(signal + 1 / static_cast<double>(count)); };
  UpdateObservation seen{.update = update,
                         .samples = samples,
                         .counted = samples,
                         .loss = 1 + signal + 0.05 * RandomKey(update).uniform(),
                         .gradient_norm = norm(samples)};
  if (const Index probe = schedule.probe_samples(); probe > 0 && probe < samples) {
    seen.probe_samples = seen.probe_counted = probe;
    seen.probe_gradient_norm = norm(probe);
  }
  return seen;
}

Index run_update(BatchSchedule& schedule, Index update) {
  const Index samples = schedule.next_batch(update);
  schedule.observe(observation(schedule, update, samples));
  return samples;
}

}  // namespace

void check_schedule(const Plugin& plugin, const std::string& options, const Checker& check) {
  const auto fresh = [&] {
    return BatchSchedule(plugin, options, configured_batch, pinned_micro_batch);
  };
  std::vector<Index> batches;
  const bool runs = check(std::format("{} updates", updates), [&] {
    BatchSchedule schedule = fresh();
    for (Index update = 1; update <= updates; ++update)
      batches.push_back(run_update(schedule, update));
    return std::format("batches go from {} to {}, of at most {}", batches.front(), batches.back(),
                       schedule.largest_batch());
  });
  if (!runs) return;

  const auto require_same = [&](Index update, Index samples) {
    if (samples != batches[update - 1])
      throw InputError(std::format("update {} gets {} samples, and got {} in a straight run",
                                   update, samples, batches[update - 1]));
  };
  check("two runs side by side", [&] {
    BatchSchedule one = fresh();
    BatchSchedule other = fresh();
    for (Index update = 1; update <= updates; ++update)
      for (BatchSchedule* schedule : {&one, &other})
        require_same(update, run_update(*schedule, update));
    return "";
  });
  check("resuming before each update", [&] {
    std::vector<std::byte> saved = fresh().save();
    for (Index update = 1; update <= updates; ++update) {
      BatchSchedule schedule = fresh();
      schedule.restore(saved);
      require_same(update, run_update(schedule, update));
      saved = schedule.save();
    }
    return saved.empty() ? "it has no state" : "";
  });
  check("updates with nothing measured", [&] {
    BatchSchedule schedule = fresh();
    for (Index update = 1; update <= updates; ++update) {
      schedule.next_batch(update);
      schedule.observe({.update = update, .samples = 1});
    }
    return "";
  });
  check("state that is cut short", [&] {
    BatchSchedule schedule = fresh();
    std::vector<std::byte> saved = schedule.save();
    if (saved.empty()) return std::string("it has no state");
    saved.pop_back();
    try {
      schedule.restore(saved);
    } catch (const InputError&) {
      return std::string();
    }
    throw InputError("it restores state that lacks its last byte");
  });
}

}  // namespace snug
