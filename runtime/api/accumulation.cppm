// The part of the accumulator that needs plugins; see docs/guide/own-loop.md.
module;
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug:accumulation;

import snug.accumulate;
import snug.core;

export namespace snug {

/// The keys of a config that a schedule plugin depends on.
struct ScheduleSetup {
  std::string schedule = "constant";
  std::string options = "{}";  ///< a JSON object
  Index micro_batch = 0;
  Index batch = 0;                             ///< what the plugin takes for `train.batch`
  std::vector<std::filesystem::path> plugins;  ///< files or folders, beside the usual ones
};

/// A BatchAccumulator whose batches a schedule plugin decides.
template <Real T>
class ScheduledAccumulator {
 public:
  explicit ScheduledAccumulator(const ScheduleSetup& setup, const AccumulatorOptions& options = {});
  ScheduledAccumulator(ScheduledAccumulator&& other) noexcept;
  ScheduledAccumulator& operator=(ScheduledAccumulator&& other) noexcept;
  ~ScheduledAccumulator();

  bool ready() const { return window_.ready(); }
  Index count() const { return window_.count(); }
  Index samples() const { return window_.samples(); }
  double progress() const { return window_.progress(); }
  Index update() const { return update_; }
  double mean_norm() const { return window_.mean_norm(); }
  void set_mode(Reduction mode) { window_.set_mode(mode); }

  /// The plugin is asked once per update, when its answer is first needed.
  Index batch();
  /// Also stops short at the end of the plugin's probe, whose gradient is measured there.
  Index next_samples();
  void add(const ArrayList<T>& gradients, Index samples, std::optional<Index> counted = {});

  /// These tell the plugin about the update. `loss` is its mean, for a plugin that reads it.
  Gradients<T> take(std::optional<double> loss = {});
  std::optional<Gradients<T>> flush(std::optional<double> loss = {});
  void discard() { window_.discard(); }

  /// The update's number and the plugin's state. Both need an empty window.
  std::vector<std::byte> save() const;
  void restore(std::span<const std::byte> saved);

 private:
  struct Schedule;

  void require_empty() const;

  BatchAccumulator<T> window_;
  std::unique_ptr<Schedule> schedule_;
  Index micro_batch_;
  Index update_ = 1;
  bool asked_ = false;
  // Of the open window, once it has passed the end of the probe.
  Index probe_counted_ = 0;
  double probe_norm_ = 0;
};

}  // namespace snug
