module;
#include <cstddef>
#include <exception>
#include <optional>
#include <span>
#include <string>
#include <vector>

module snug.embed:blueprint;

import snug.config;
import snug.mpi;
import snug.plugins;
import snug.trainer;
import :arrays;
import :model;
import :trainer;

namespace snug {

struct ModelReader {
  /// Throws InputError for layers that are wired wrongly. Timing a custom one may take `room`.
  static Network network(const Model& model, Bytes room);
  /// The one that gives the outputs, unless it is custom.
  static std::optional<config::Layer> last_layer(const Model& model);
  static std::vector<std::string> frozen(const Model& model);
};

/// Where the ops around a host's own loss find the whole batch. Both are null while ops are timed.
struct Exchange {
  float* outputs = nullptr;
  const Samples* output_gradient = nullptr;
};

/// If `body` fails, the other ranks learn of it at their next meeting, and throw too.
template <class Body>
auto among(Ranks& ranks, const Body& body) {
  try {
    return body();
  } catch (const RankFailed&) {
    throw;
  } catch (const std::exception& error) {
    tell_ranks(ranks, error);
    throw;
  }
}

/// What a trainer runs, checked and ready to be planned for any budget.
struct Blueprint {
  /// Without a `model`, the JSON has it.
  Blueprint(const Model* model, const TrainerOptions& given, Ranks& all);
  Blueprint(const Blueprint&) = delete;

  /// The one that the options name, or else most of what is free.
  Bytes first_budget() const;
  Fit fit(Bytes budget) const;

  Ranks& ranks;
  TrainerOptions options;
  Listener listener;
  std::span<std::byte> host_arena;  ///< aligned
  config::Run run;
  Catalog catalog;
  BatchSchedule batches;
  Exchange exchange;
  Programs training;
  Programs prediction;
  Programs evaluation;  ///< empty with a loss of the host's own
  FitRequest request;

 private:
  void build(const Network& network, const Cpu& cpu, bool shards);
  Program training_program(const Network& network, const Cpu& cpu, bool shards);
};

}  // namespace snug
