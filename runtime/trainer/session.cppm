module;
#include <functional>
#include <optional>
#include <span>
#include <vector>

module snug.trainer:session;

import snug.config;
import snug.executor;
import snug.loader;
import snug.planner;
import snug.ranks;
import snug.report;
import snug.text;
import snug.weights;
import :budget;
import :engine;
import :fit;
import :holdout;
import :jobs;
import :programs;
import :provenance;
import :snapshot;
import :sources;
import :weights;

namespace snug {

/// At each of those shapes of an input; each graph starts as a copy of `start`.
Programs evaluation_programs(const config::Run& run, std::span<const Shape> inputs,
                             const Graph& start);

/// Thrown out of a batch that was asked to stop.
struct Interrupted : Error {
  Interrupted() : Error("interrupted") {}
};

/// Asks `should_stop` before each micro-batch. The loader must outlive it.
Feed interruptible_feed(data::Loader& loader, const std::function<bool()>& should_stop);

/// None if it was asked to stop.
std::optional<Evaluation> evaluate(const config::Run& run, Engine& engine,
                                   const data::Dataset& dataset, Ranks& ranks,
                                   const std::function<bool()>& should_stop);

/// Plans programs that only run forward, over `samples` in all.
Fit fit_forward(const config::Run& run, const Programs& programs, Index samples,
                const Listener& listener);

/// A run that is checked and planned, with everything in place but its arena.
struct Session {
  /// Without `options` it is only a plan, for which no sample or weight is read.
  Session(const config::Run& run, Ranks& all, const std::optional<TrainOptions>& options,
          std::optional<Snapshot> resumed, const Listener& listener);
  Session(const Session&) = delete;

  Ranks& ranks;
  Catalog catalog;
  BatchSchedule batches;
  Programs training;
  Programs evaluation;  ///< empty without validation data
  Cpu cpu;
  std::optional<StartingWeights> weights;
  data::DatasetPtr training_data;
  data::DatasetPtr validation_data;
  data::Rows rows;  ///< if the training data is rows of text
  Progress start;
  data::Metadata weights_metadata;
  data::Metadata snapshot_metadata;
  std::optional<Fit> fit;

 private:
  /// Builds the programs, opens the weights and the data, and adds what it learns to `settings`.
  void open(const config::Run& run, const std::optional<TrainOptions>& options,
            const std::optional<Snapshot>& resumed, config::Settings& settings,
            const Listener& listener);
  void build(const config::Run& run, bool shards);
  Holdout open_data(const config::Run& run, Sources& sources, Scrutiny scrutiny);
  void adapt_programs();
  void require_same_data(const config::Run& run, const data::Lineage& lineage) const;
  /// Returns the micro-batch to keep.
  std::optional<Index> resume(const config::Run& run, Snapshot resumed, config::Settings settings,
                              const Listener& listener);
  void plan(const config::Run& run, std::optional<Index> earlier_micro_batch,
            const Listener& listener);

  std::vector<Shape> training_shapes_;
  std::vector<Shape> validation_shapes_;
  std::vector<float> target_factors_;
};

}  // namespace snug
