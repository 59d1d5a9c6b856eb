module;
#include <optional>

module snug.trainer:session;

import snug.config;
import snug.data;
import snug.executor;
import snug.planner;
import snug.ranks;
import snug.report;
import :budget;
import :engine;
import :fit;
import :jobs;
import :programs;
import :snapshot;
import :weights;

namespace snug {

/// At each of the lengths of the run's validation data; each graph starts as a copy of `start`.
Programs evaluation_programs(const config::Run& run, const Graph& start);

Evaluation evaluate(const config::Run& run, Engine& engine, const data::Dataset& dataset,
                    Ranks& ranks);

/// Plans programs that only run forward, over `samples` in all.
Fit fit_forward(const config::Run& run, const Programs& programs, Index samples,
                const Listener& listener);

/// A run that is checked and planned, with everything in place but its arena.
struct Session {
  Session(const config::Run& run, Ranks& all, std::optional<Snapshot> resumed,
          const Listener& listener);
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
  Progress start;
  data::Metadata weights_metadata;
  data::Metadata snapshot_metadata;
  std::optional<Fit> fit;

 private:
  void build(const config::Run& run, bool shards);
  void open_data(const config::Run& run);
  void keep_bf16();
  void require_same_data() const;
  void plan(const config::Run& run, std::optional<Index> earlier_micro_batch,
            const Listener& listener);
};

}  // namespace snug
