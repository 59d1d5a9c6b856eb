// An accumulation schedule in C++: one class. Header-only.
#pragma once

#include <snug/plugin.hpp>

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>

namespace snug::sdk {

/// An object's member as a count of samples or updates. Throws BadOptions outside the range.
inline std::uint64_t count_of(const snug_value& value, std::uint64_t least,
                              std::uint64_t most = SNUG_LARGEST_BATCH) {
  const auto count = static_cast<std::uint64_t>(value.integer);
  if (value.type != SNUG_INTEGER || value.integer < 0 || count < least || count > most)
    throw BadOptions('"' + std::string(value.key) + "\" must be an integer from " +
                     std::to_string(least) + " to " + std::to_string(most));
  return count;
}

/// `Schedule` is constructed from a snug_accumulation_setup; plugin.h explains its members:
///
///     uint64_t largest_batch();
///     uint64_t next_batch(const snug_batch_query&);
///     uint64_t probe_samples();                   // optional
///     void observe(const snug_update_report&);    // optional
///     std::vector<std::byte> save();              // optional, with
///     void restore(std::span<const std::byte>);   // which throws to refuse
template <class Schedule>
class Accumulation : public detail::Description {
 public:
  Accumulation(const char* name, const char* description,
               std::initializer_list<Option> options = {})
      : Description(name, description, options, table()) {}

 private:
  /// The limits are read as the schedule is made, where a failure can be explained.
  struct State {
    explicit State(const snug_accumulation_setup& setup) : schedule(setup) {
      largest_batch = schedule.largest_batch();
      if constexpr (requires { schedule.probe_samples(); })
        probe_samples = schedule.probe_samples();
    }

    Schedule schedule;
    std::uint64_t largest_batch = 0;
    std::uint64_t probe_samples = 0;
  };

  template <class Call, class Body>
  static snug_status with(void* state, const Call* call, Body body) noexcept {
    return detail::guarded(*call, [&] {
      body(static_cast<State*>(state)->schedule);
      return SNUG_OK;
    });
  }

  static snug_status create(const snug_accumulation_setup* setup, void** state) noexcept {
    return detail::guarded(*setup, [&] {
      *state = std::make_unique<State>(*setup).release();
      return SNUG_OK;
    });
  }

  static snug_status next_batch(void* state, const snug_batch_query* query,
                                std::uint64_t* samples) noexcept {
    return with(state, query, [&](Schedule& self) { *samples = self.next_batch(*query); });
  }

  static snug_status observe(void* state, const snug_update_report* report) noexcept {
    return with(state, report, [&](Schedule& self) { self.observe(*report); });
  }

  static snug_status save(void* state, const snug_save_request* request) noexcept {
    return with(state, request, [&](Schedule& self) {
      const auto saved = self.save();
      const auto bytes = std::as_bytes(std::span(saved));
      request->write(request->host, bytes.data(), bytes.size());
    });
  }

  static snug_status restore(void* state, const snug_restore_request* request) noexcept {
    return with(state, request, [&](Schedule& self) {
      self.restore(std::span(static_cast<const std::byte*>(request->bytes), request->count));
    });
  }

  static constexpr snug_accumulation make_table() {
    snug_accumulation calls{
        .size = sizeof(snug_accumulation),
        .create = create,
        .destroy = [](void* state) { delete static_cast<State*>(state); },
        .largest_batch = [](void* state) { return static_cast<State*>(state)->largest_batch; },
        .next_batch = next_batch,
        .probe_samples = [](void* state) { return static_cast<State*>(state)->probe_samples; },
        .observe = nullptr,
        .save = nullptr,
        .restore = nullptr};
    // By name, so that a member with the wrong signature fails to compile rather than go uncalled.
    if constexpr (requires { &Schedule::observe; }) calls.observe = observe;
    if constexpr (requires { &Schedule::save; } || requires { &Schedule::restore; }) {
      calls.save = save;
      calls.restore = restore;
    }
    return calls;
  }

  static const snug_accumulation* table() {
    static constexpr snug_accumulation calls = make_table();
    return &calls;
  }
};

}  // namespace snug::sdk
