module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <format>
#include <functional>
#include <limits>
#include <map>
#include <optional>
#include <span>
#include <sstream>
#include <string>

module snug.distributed;

import snug.kernels;
import snug.streams;

namespace snug {
namespace {

std::string text_of(const std::optional<Index>& count) {
  return count ? std::to_string(*count) : "none";
}

Arithmetic arithmetic_for(config::Precision precision) {
  if (precision == config::Precision::Float32) return Arithmetic::Float32;
  const Arithmetic best = kernels::best_bf16();
  const bool gains_speed = best != Arithmetic::Bf16Widened;
  return precision == config::Precision::Bf16 || gains_speed ? best : Arithmetic::Float32;
}

Cpu cpu_for(const config::Run& run, Neighbours neighbours = {}) {
  const int usual = requested_threads().value_or(usable_cores("/", neighbours));
  const int fitting = threads_that_fit().value_or(INT32_MAX);
  if (run.threads > fitting)
    throw InputError(
        std::format("threads is {}, but ulimit -v or -d leaves room for the stacks of only {}",
                    *run.threads, fitting));
  // Unasked, stacks take at most a quarter of a limited address space.
  return {run.threads.value_or(std::min({usual, config::most_threads, 1 + fitting / 4})),
          kernels::supported_isas().back(), arithmetic_for(run.precision)};
}

}  // namespace

Cpu cpu_among(const config::Run& run, Ranks& ranks, const Notice& notice) {
  Cpu cpu = cpu_for(run);
  if (ranks.alone()) return cpu;
  const auto all =
      ranks.gather({static_cast<double>(ranks.host()), static_cast<double>(affinity_key()),
                    static_cast<double>(cpu.isa)});
  const Ranks::Numbers own = all[ranks.rank_info().rank];
  Neighbours neighbours{ranks.on_host(), 0};
  for (const auto [host, cores, isa] : all) {
    if (host == own[0] && cores == own[1]) ++neighbours.on_same_cores;
    cpu.isa = std::min(cpu.isa, static_cast<Isa>(static_cast<int>(isa)));
  }
  for (const Ranks::Numbers& other : ranks.gather({static_cast<double>(cpu.arithmetic)}))
    cpu.arithmetic = std::min(cpu.arithmetic, static_cast<Arithmetic>(static_cast<int>(other[0])));
  cpu.threads = cpu_for(run, neighbours).threads;
  const int wanted = run.threads.value_or(online_cores() / ranks.on_host() / 2);
  if (neighbours.on_same_cores == 1 && usable_cores() < wanted)
    notice(std::format(
        "warning: this rank may run on only {} of the host's {} cores; see mpirun's --bind-to none",
        usable_cores(), online_cores()));
  return cpu;
}

config::Settings common_settings(const config::Run& run) {
  config::Settings settings = config::settings_of(run);
  constexpr std::array precisions{"float32", "bf16", "auto"};
  settings["precision"] = precisions.at(static_cast<std::size_t>(run.precision));
  settings["train.steps"] = text_of(run.train.steps);
  settings["train.epochs"] = text_of(run.train.epochs);
  settings["train.validate_every"] = text_of(run.train.validate_every);
  settings["memory.shard"] = run.memory.shard ? std::format("{}", *run.memory.shard) : "auto";
  // A schedule is told a micro-batch that is pinned, and may go by it.
  if (run.accumulation.schedule != "constant")
    settings["accumulation.micro_batch"] = text_of(run.accumulation.micro_batch);
  return settings;
}

void require_alike(Ranks& ranks, const config::Settings& own) {
  std::string text;
  for (const auto& [key, value] : own) text += std::format("{}{}{}{}", key, '\0', value, '\0');
  std::istringstream fields(ranks.broadcast(text));
  config::Settings first;
  for (std::string key; std::getline(fields, key, '\0');) std::getline(fields, first[key], '\0');

  if (const auto found = config::differences(first, own); !found.empty())
    throw InputError(std::format("the ranks differ: {} is {} here, but {} on rank 0", found[0].key,
                                 found[0].second, found[0].first));
  ranks.gather();  // so that no rank goes on if one differs
}

std::string checksum_of(const Graph& graph, const Executor& executor) {
  data::Checksum checksum;
  std::array<float, 4096> buffer;
  for (const TensorId id : graph.persistent_tensors()) {
    if (!graph.tensors()[id].stored) continue;
    executor.read(id, [&](Index, const TensorView& piece) {
      for (Index at = 0; at < piece.elements(); at += std::ssize(buffer)) {
        const auto values =
            std::span(buffer).first(std::min(std::ssize(buffer), piece.elements() - at));
        decode(piece, at, values);
        checksum.add(std::as_bytes(values));
      }
    });
  }
  return checksum.text();
}

void plan_sharding(const config::Run& run, Ranks& ranks, const std::function<Bytes(bool)>& plan) {
  if (ranks.alone() || run.memory.shard) {
    plan(!ranks.alone() && *run.memory.shard);
    return;
  }
  constexpr double does_not_fit = std::numeric_limits<double>::infinity();
  const auto own_traffic = [&](bool shards) {
    try {
      return static_cast<double>(plan(shards));
    } catch (const BudgetError&) {
      return does_not_fit;
    }
  };
  const double whole = ranks.most({own_traffic(false)})[0];
  if (whole == does_not_fit)
    plan(true);
  else if (whole > 0 && ranks.most({own_traffic(true)})[0] >= whole)
    plan(false);
}

RankFailure tell_ranks(Ranks& ranks, const std::exception& error) {
  const Failure failure = failure_of(error);
  return ranks.fail(failure.status, failure.minimum);
}

void share_statistics(Ranks& ranks, const Graph& graph, const Executor& executor) {
  ranks.gather();
  ranks.in_lockstep([&] {
    for (const TensorId id : graph.persistent_tensors()) {
      if (graph.tensors()[id].kind != TensorKind::State || !graph.tensors()[id].stored) continue;
      executor.modify(id, in_even_pieces([&](Index, const TensorView& values) {
                        ranks.broadcast(std::span(values.data, values.bytes()));
                      }));
    }
  });
}

}  // namespace snug
