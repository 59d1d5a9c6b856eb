module;
#include <cstddef>
#include <optional>
#include <span>
#include <vector>

export module snug.schedule:lifetimes;

import snug.core;
import :problem;
import :transfers;

export namespace snug {

/// Space that is in use over the steps [lower, upper).
struct Buffer {
  Bytes size = 0;
  Index lower = 0;
  Index upper = 0;
};

/// The most bytes in use at once, which no packing can beat.
Bytes peak_of(std::span<const Buffer> buffers);

/// The bytes in use at each of a schedule's steps, and after them.
std::vector<Bytes> live_bytes(std::span<const Buffer> buffers, std::size_t steps);

/// The ways in which tensors come to share space.
struct Sharing {
  bool reuse = true;            ///< disjoint lifetimes share; else each buffer lasts the program
  bool in_place = true;         ///< an output takes over an input that is read for the last time
  bool early_release = true;    ///< freed after the last read; else when that layer's pass ends
  bool late_allocation = true;  ///< taken at the write; else when that layer's pass starts
};

/// The buffers that a schedule needs beside the tensors that have a home, and who uses each.
struct Lifetimes {
  struct Step {
    std::vector<std::optional<std::size_t>> outputs;  ///< none for a tensor with a home
    std::optional<std::size_t> scratch;
  };

  std::vector<Buffer> buffers;
  std::vector<TensorKind> kinds;  ///< of each buffer
  std::vector<Step> steps;
  Table<TensorId, std::optional<std::size_t>> inputs;  ///< of the tensors that no op writes
  Offloading offloading;                               ///< still without addresses
  std::vector<std::size_t> transferred;                ///< the buffer of each of its transfers
};

/// With nothing offloaded. The schedule must be valid.
Lifetimes lifetimes_of(const Problem& problem, const Schedule& schedule, Sharing sharing = {});

/// The peak of those buffers, found several times faster.
Bytes peak_of(const Problem& problem, const Schedule& schedule, Sharing sharing = {});

}  // namespace snug
