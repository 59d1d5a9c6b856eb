module;
#include <atomic>
#include <cstddef>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.embed:state;

import snug.config;
import snug.datasets;
import snug.distributed;
import snug.graph;
import snug.programs;
import snug.ranks;
import snug.report;
import snug.snapshots;
import snug.tables;
import snug.text;
import snug.trainer;
import :arrays;
import :own_loss;
import :trainer;

namespace snug {

/// Holds a trainer for one call, so that a callback or another thread cannot start a second.
class ExclusiveCall {
 public:
  explicit ExclusiveCall(std::atomic_flag& busy) : busy_(busy) {
    if (busy.test_and_set()) throw InputError("the trainer is in the middle of another call");
  }
  ExclusiveCall(const ExclusiveCall&) = delete;
  ~ExclusiveCall() { busy_.clear(); }

 private:
  std::atomic_flag& busy_;
};

/// If `body` fails, the other ranks learn of it at their next meeting, and throw too.
template <class Body>
auto on_all_ranks(Ranks& ranks, const Body& body) {
  try {
    return body();
  } catch (const RankFailed&) {
    throw;
  } catch (const std::exception& error) {
    tell_ranks(ranks, error);
    throw;
  }
}

/// For pictures that are decoded again, as weights are loaded beside the arena.
inline constexpr Bytes later_decoding_bytes = 16 * mib;

/// Lets a host give and get a table's own numbers, where the weights learned from standardised
/// ones.
struct Units {
  data::Scaling origin;
  data::Scaling inputs;
  data::Scaling targets;
};

/// The one trainer, with what a host has in place of the command: arrays, strings and views.
struct HostTrainer {
  /// It is then ready to be planned. Without a `model`, the JSON has it.
  HostTrainer(const Model* model, TrainerOptions given, std::shared_ptr<Ranks> all);
  HostTrainer(const HostTrainer&) = delete;

  void start();
  void replan(const PlanChange& change);
  void follow_limit();
  void load(const std::filesystem::path& file, Contents contents);

  /// Checks this rank's samples with `check`, which returns their number, and then runs `update`.
  StepResult step(const std::function<Index()>& check, const std::function<UpdateReport()>& update);
  void count_step(Index samples);
  const Program& evaluation_program() const;
  Evaluation evaluate(const Feed& feed, Index samples);
  /// Reports progress, and throws Cancelled if the host says so while there is work to do.
  Tick ticker(Index samples) const;
  void require_batch(Index samples) const;
  OwnLoss& require_own_loss();
  TrainingData& require_data();
  /// Plans for the outputs of `predict`, and for float32 weights if it `widens`.
  void require_prediction(bool widens);

  const config::Transformer& transformer() const;
  const data::Tokenizer& tokenizer();
  const data::RowOptions& rows();

  /// Plans anew, if it must, so that there are some.
  const std::vector<Weight>& views();
  void list_weights();
  void scale_gradients(float factor) const;
  void clear_gradients() const;
  bool keeps_gradients() const {
    return options.keep_gradients || options.own_loss || options.own_optimizer;
  }
  bool shows_gradients() const;
  /// Its index in the lists of weights.
  std::size_t find(std::string_view name) const;

  std::shared_ptr<Ranks> ranks;
  TrainerOptions options;
  std::vector<std::string> warnings;
  Notice notice;
  config::Run run;
  Exchange exchange;
  std::optional<TrainerCore> core;
  std::optional<TrainingData> data;
  std::optional<OwnLoss> own_loss;
  std::optional<data::Tokenizer> loaded_tokenizer;
  std::optional<data::RowOptions> row_rules;           ///< with the template, which is read once
  std::optional<config::PromptLayout> trained_layout;  ///< none before it trains on text
  std::optional<config::PromptLayout> loaded_layout;   ///< as its loaded weights told
  Units units;
  std::vector<WholeTensor> wholes;  ///< those of `weights`
  std::vector<WeightInfo> weights;
  std::vector<Weight> listed_views;
  TrainerStatistics statistics;
  Bytes known_minimum = 0;
  std::atomic_flag busy;

 private:
  TrainerSetup setup_for(const Model* model, const Shape& input, Bytes budget);
  void add_forward_tasks();
  void refuse_conflicts() const;
  Bytes first_budget(Bytes arena) const;
  Bytes outside_bytes() const;
  Units units_for(const Provenance& origin) const;
};

struct Trainer::State : HostTrainer {
  using HostTrainer::HostTrainer;
};

}  // namespace snug
