module;
#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <vector>

export module snug.trainer:storage;

import snug.config;
import snug.executor;
import snug.os;
import snug.report;

namespace snug {

/// The arena of a plan, and its file in the run's offload folder if it needs one.
class Storage {
 public:
  /// The arena is the `host`'s buffer, unless that is empty.
  Storage(const config::Memory& memory, const PlanReport& plan, std::span<std::byte> host);

  Space space() const { return {own_ ? own_->bytes() : host_, tier_.get()}; }

  /// Hands the arena's pages past the first `kept` bytes to the system, until they are used again.
  void release_after(Bytes kept) const;
  /// Keeps the first `kept` bytes of the arena, and nothing of the file.
  void resize(const PlanReport& plan, Bytes kept);

 private:
  std::unique_ptr<Tier> tier_for(const PlanReport& plan) const;

  const config::Memory& memory_;
  std::span<std::byte> host_;
  std::optional<Arena> own_;
  std::unique_ptr<Tier> tier_;
};

/// A graph's persistent tensors in a private file, while they get new places. One that has a source
/// is read from there again.
class Spill {
 public:
  Spill(const config::Memory& memory, const Graph& graph, const Executor& executor);

  /// Into a graph with the same tensors, which may now be wider.
  void restore(const Graph& graph, const Executor& executor) const;

 private:
  struct Kept {
    TensorType type;
    std::shared_ptr<const Source> source;
  };

  File file_;
  std::vector<Kept> kept_;
};

}  // namespace snug
