module;
#include <snug/plugin.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.plugins;

import :abi;

namespace snug {
namespace {

const snug_accumulation& calls_of(const Plugin& plugin) { return *entry_of(plugin).accumulation; }

/// The host's end of a call that saves.
struct Writer : Explanation {
  std::vector<std::byte> written;

  static void write(void* host, const void* bytes, std::uint64_t count) noexcept {
    std::vector<std::byte>& all = static_cast<Writer*>(static_cast<Explanation*>(host))->written;
    const auto* first = static_cast<const std::byte*>(bytes);
    all.insert(all.end(), first, first + count);
  }
};

Index checked_samples(const Plugin& plugin, std::string_view what, std::uint64_t samples,
                      Index least, Index most) {
  if (std::cmp_less(samples, least) || std::cmp_greater(samples, most))
    throw InputError(std::format(R"(plugin "{}" asked for a {} of {} samples, outside {} to {})",
                                 plugin.name, what, samples, least, most));
  return static_cast<Index>(samples);
}

/// Saved state starts with its plugin's name and a zero, so that no plugin is handed another's.
std::span<const std::byte> label_of(const Plugin& plugin) {
  if (!calls_of(plugin).save) return {};
  return std::as_bytes(std::span(plugin.name.c_str(), plugin.name.size() + 1));
}

}  // namespace

BatchSchedule::BatchSchedule(const Plugin& plugin, std::string_view options, Index batch,
                             std::optional<Index> micro_batch)
    : plugin_(plugin) {
  if (batch < 1 || batch > SNUG_LARGEST_BATCH)
    throw InputError(
        std::format("a batch must have 1 to {} samples, not {}", SNUG_LARGEST_BATCH, batch));
  const snug_accumulation& calls = calls_of(plugin);
  const AbiOptions values(plugin, options);
  Explanation reply;
  const auto setup = reply.addressed(
      snug_accumulation_setup{.options = values.get(),
                              .batch = static_cast<std::uint64_t>(batch),
                              .micro_batch = static_cast<std::uint64_t>(micro_batch.value_or(0))});
  void* state = nullptr;
  reply.check(plugin, call(plugin.name, calls.create, &setup, &state));
  // The deleter is the plugin's code, so it keeps the library loaded.
  state_ = {state, [library = plugin.entry, destroy = calls.destroy](void* own) { destroy(own); }};

  largest_batch_ = checked_samples(plugin, "batch", call(plugin.name, calls.largest_batch, state),
                                   1, SNUG_LARGEST_BATCH);
  if (calls.probe_samples)
    probe_samples_ = checked_samples(plugin, "probe", call(plugin.name, calls.probe_samples, state),
                                     0, largest_batch_ - 1);
}

Index BatchSchedule::next_batch(Index update) {
  Explanation reply;
  const auto query =
      reply.addressed(snug_batch_query{.update = static_cast<std::uint64_t>(update)});
  std::uint64_t samples = 0;
  reply.check(plugin_,
              call(plugin_.name, calls_of(plugin_).next_batch, state_.get(), &query, &samples));
  return checked_samples(plugin_, "batch", samples, 1, largest_batch_);
}

void BatchSchedule::observe(const UpdateObservation& observation) {
  if (!calls_of(plugin_).observe) return;
  Explanation reply;
  const auto report = reply.addressed(
      snug_update_report{.update = static_cast<std::uint64_t>(observation.update),
                         .samples = static_cast<std::uint64_t>(observation.samples),
                         .counted = static_cast<std::uint64_t>(observation.counted),
                         .loss = observation.loss,
                         .gradient_norm = observation.gradient_norm,
                         .probe_samples = static_cast<std::uint64_t>(observation.probe_samples),
                         .probe_counted = static_cast<std::uint64_t>(observation.probe_counted),
                         .probe_gradient_norm = observation.probe_gradient_norm});
  reply.check(plugin_, call(plugin_.name, calls_of(plugin_).observe, state_.get(), &report));
}

std::vector<std::byte> BatchSchedule::save() const {
  if (!calls_of(plugin_).save) return {};
  const std::span<const std::byte> label = label_of(plugin_);
  Writer reply{.written = {label.begin(), label.end()}};
  const auto request = reply.addressed(snug_save_request{.write = Writer::write});
  reply.check(plugin_, call(plugin_.name, calls_of(plugin_).save, state_.get(), &request));
  return std::move(reply.written);
}

void BatchSchedule::restore(std::span<const std::byte> saved) {
  const auto refusal = [&](std::string_view why) {
    return InputError(
        std::format(R"(schedule "{}" cannot resume from the saved state: {})", plugin_.name, why));
  };
  const std::span<const std::byte> label = label_of(plugin_);
  if (label.empty() && saved.empty()) return;
  if (label.empty() || saved.size() < label.size() ||
      !std::ranges::equal(label, saved.first(label.size())))
    throw refusal("another schedule saved it");

  Explanation reply{"it is not recognised"};
  const std::span<const std::byte> own = saved.subspan(label.size());
  const auto request =
      reply.addressed(snug_restore_request{.bytes = own.data(), .count = own.size()});
  if (call(plugin_.name, calls_of(plugin_).restore, state_.get(), &request) != SNUG_OK)
    throw refusal(reply.text);
}

}  // namespace snug
