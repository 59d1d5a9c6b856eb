// A model as a chain of measured blocks, and what each run of a block is to keep. Both adapters
// measure and run blocks in their own language, and plan here.
#pragma once

#include <snug/torch_plan.hpp>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace snug_torch {

/// One call of a block. Its *input* is what it takes straight from the block before. All else that
/// it reads, and all that the model's code around the blocks keeps, is *held*.
struct Block {
  std::string name;
  std::string type;
  double forward_seconds = 0;
  double product_seconds = 0;  ///< of those, what keeping its products saves
  double backward_seconds = 0;

  std::int64_t output = 0;          ///< the next block's input
  std::int64_t saved = 0;           ///< for its backward pass, beside its input and output
  std::int64_t products = 0;        ///< the results of its matrix products and convolutions
  std::int64_t saved_products = 0;  ///< what is both
  std::int64_t gradient = 0;        ///< of its outputs
  bool saves_input = false;
  bool saves_output = false;
  bool products_suffice = false;  ///< only they read its input, so with them it needs none

  // Beside its input and what is held.
  std::int64_t forward_peak = 0;
  std::int64_t backward_peak = 0;

  std::int64_t held_forward = 0;
  std::int64_t held_backward = 0;
  // Of the model's code just before it, with what is held.
  std::int64_t lead_in_forward_peak = 0;
  std::int64_t lead_in_backward_peak = 0;
};

struct Chain {
  std::vector<Block> blocks;
  /// From the last block's forward pass to its backward pass, with what is held.
  std::int64_t turning_peak = 0;
};

/// One forward run of a block. It drops what it does not keep.
// NOLINTNEXTLINE(performance-trivially-destructible): it is, but a module has a second copy of it.
struct BlockRun {
  std::size_t block = 0;
  bool from_products = false;
  bool keeps_input = false;
  bool keeps_products = false;
  bool keeps_saved = false;
  bool keeps_output = false;
};

struct BlockPlan {
  BlockRun first;
  std::vector<BlockRun> before_backward;
  int repeats = 0;
  int repeats_from_products = 0;
  bool plain = false;  ///< autograd may be left to hold what it saves
};

struct ChainPlan {
  std::vector<BlockPlan> blocks;
  Plan summary;
};

class Planner {
 public:
  static constexpr double full_effort = 0.2;

  /// `settings` is JSON, with a run file's keys.
  explicit Planner(const std::string& settings);

  std::int64_t budget() const;
  /// Throws BudgetError if nothing fits. `effort` is about the seconds that a search takes.
  ChainPlan plan(const Chain& chain, double effort = full_effort) const;

 private:
  struct Parts;
  std::shared_ptr<const Parts> parts_;
};

/// With nothing recomputed.
std::int64_t plain_peak(const Chain& chain);

}  // namespace snug_torch
