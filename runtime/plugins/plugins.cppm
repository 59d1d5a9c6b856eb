// Finding and loading plugins, and calling them in the host's own types.
module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

export module snug.plugins;

import snug.deadline;
import snug.schedule;

export namespace snug {

enum class PluginKind { Checkpointing, Accumulation, Optimizer };

/// What a run gets from its optimizer if its file does not say; snug_optimizer explains the fields.
struct OptimizerDefaults {
  double learning_rate = 0;
  double fine_tuning_rate = 0;
  double weight_decay = 0;
};

struct PluginOption {
  std::string name;
  std::string type;
  std::optional<std::string> default_json;  ///< none if the user must give a value
  std::string meaning;
};

struct Plugin {
  std::string name;
  PluginKind kind;
  std::string description;
  std::vector<PluginOption> options;
  std::filesystem::path file;
  bool uses_budget = false;
  bool refines = false;
  OptimizerDefaults defaults;
  /// Its snug_plugin. The library stays loaded while this is shared. Null for an optimizer in a
  /// catalog: those are large, and a run needs just one.
  std::shared_ptr<const void> entry;
};

/// The plugins in the install's folder, on SNUG_PLUGIN_PATH and in `listed` (files or folders).
class Catalog {
 public:
  /// A broken file in a folder is noted and passed over; one listed by name is an InputError.
  explicit Catalog(std::span<const std::filesystem::path> listed = {});

  const std::vector<Plugin>& plugins() const { return plugins_; }
  /// Why each file that was passed over could not be used.
  const std::vector<std::string>& problems() const { return problems_; }

  /// Throws InputError if no plugin has that name, or if several do.
  const Plugin& find(PluginKind kind, std::string_view name) const;

 private:
  void add_file(const std::filesystem::path& file);
  void add_folder(const std::filesystem::path& folder);

  std::vector<Plugin> plugins_;
  std::vector<std::string> problems_;
};

/// A JSON object of all its options. Throws InputError for one that is unknown or of a wrong type.
std::string with_defaults(const Plugin& plugin, std::string_view options);

/// A plugin's own refusal: with those options, it does not apply to this problem.
class OptionsRefused : public InputError {
 public:
  using InputError::InputError;
};

/// What a checkpointing plugin is asked; snug_plan_request explains the fields.
struct Question {
  std::string options = "{}";  ///< a JSON object
  Bytes budget = 0;
  Bytes workspace = 64 * mib;
  std::uint64_t seed = 0;
  double effort = 0;
  Schedule start;
  Deadline deadline;
};

struct Answer {
  std::vector<Schedule> schedules;  ///< lowered to ops, and not yet verified
  bool fits = false;  ///< by its own account; if not, this is the smallest that it has
  bool proven_infeasible = false;
  std::optional<std::vector<std::uint32_t>> kept_layers;  ///< where that was its one answer
};

/// Throws InputError for bad options, a malformed answer or a failure inside the plugin.
Answer ask(const Plugin& strategy, const Problem& problem, const Question& question);

/// What a schedule is told about an update; snug_update_report explains the fields.
struct UpdateObservation {
  Index update = 0;
  Index samples = 0;
  Index counted = 0;
  double loss = std::numeric_limits<double>::quiet_NaN();
  double gradient_norm = std::numeric_limits<double>::quiet_NaN();
  Index probe_samples = 0;
  Index probe_counted = 0;
  double probe_gradient_norm = std::numeric_limits<double>::quiet_NaN();
};

/// A running accumulation plugin. Its failures are InputErrors that name it.
class BatchSchedule {
 public:
  /// `options` is a JSON object. Give `micro_batch` only if the user pinned it: one that a budget
  /// decided would let the budget change what is learned.
  BatchSchedule(const Plugin& plugin, std::string_view options, Index batch,
                std::optional<Index> micro_batch);

  Index largest_batch() const { return largest_batch_; }
  /// The samples at the start of each batch whose gradient norm it wants too; 0 for none.
  Index probe_samples() const { return probe_samples_; }

  /// Updates count from 1.
  Index next_batch(Index update);
  void observe(const UpdateObservation& observation);

  /// Empty for a schedule that has no state.
  std::vector<std::byte> save() const;
  /// Refuses what another schedule saved, and is then unchanged.
  void restore(std::span<const std::byte> saved);

 private:
  Plugin plugin_;
  std::shared_ptr<void> state_;
  Index largest_batch_ = 0;
  Index probe_samples_ = 0;
};

/// What an optimizer needs for one weight; snug_layout_request explains the fields.
struct WeightLayout {
  static constexpr std::size_t most_states = 8;

  struct State {
    std::string name;
    DType dtype;
    Index block;
    Shape shape;

    bool is_whole() const { return block == 0; }
  };

  Shape shape;
  std::vector<State> states;
  Index passes = 0;
  Index statistics = 0;
};

/// What an optimizer is given; snug_piece explains the fields.
struct WeightPiece {
  const WeightLayout* layout;
  Index pass = 0;
  Index update = 1;
  double learning_rate = 0;
  double weight_decay = 0;
  float gradient_scale = 1;
  Slice elements;
  const float* gradient = nullptr;
  float* weight = nullptr;
  std::array<std::byte*, WeightLayout::most_states> states{};
  float* statistics = nullptr;
  float* sums = nullptr;
};

/// A running optimizer plugin, for any number of threads. Its failures are InputErrors that name
/// it.
class UpdateRule {
 public:
  /// `options` is a JSON object.
  UpdateRule(const Plugin& plugin, std::string_view options, Isa isa);

  const Plugin& plugin() const { return plugin_; }
  WeightLayout lay_out(const Shape& weight) const;
  void measure(const WeightPiece& piece) const;
  void conclude(const WeightPiece& piece) const;
  void update(const WeightPiece& piece) const;

 private:
  Plugin plugin_;
  std::shared_ptr<void> self_;
};

}  // namespace snug
