module;
#include <algorithm>
#include <vector>

export module snug.kernels:threads;

import snug.core;

export namespace snug::kernels {

/// The instruction sets that this machine runs, the best last.
std::vector<Isa> supported_isas();

/// The quickest of this machine's ways to multiply bf16.
Arithmetic best_bf16();

/// One per core that the process may run on, unless the host has set OpenMP otherwise.
int default_threads();

/// Starts the threads, so that their memory can be measured.
void warm_up(const Cpu& cpu);

/// Keeps every thread at multiply-adds in registers, and returns how many operations that was. Its
/// speed is the machine's peak.
Index multiply_add(const Cpu& cpu, Index rounds);

/// One thread's share of a range.
struct Part {
  int index;
  Index begin;
  Index end;
  Index size() const { return end - begin; }
};

/// The floats that repay waking a thread.
inline constexpr Index float_grain = 8192;

/// Runs `body(context, part)` for each part, with denormals flushed.
void run_parts(int threads, int parts, void (*body)(const void* context, int part),
               const void* context);

/// How many parts `split` makes of `count` items, each about as much work as `item_floats`.
inline int parts_for(const Cpu& cpu, Index count, Index item_floats) {
  const Index grain = divide_up(float_grain, std::max<Index>(item_floats, 1));
  return static_cast<int>(std::clamp<Index>(count / grain, 1, cpu.threads));
}

/// Cuts [0, count) into even parts and calls `body(Part)` for each, in parallel. The cuts depend
/// on the threads, so no sum may be cut at them.
template <class Body>
void split(const Cpu& cpu, Index count, Index item_floats, const Body& body) {
  const int parts = parts_for(cpu, count, item_floats);
  const auto run = [&](int part) {
    body(Part{part, count * part / parts, count * (part + 1) / parts});
  };
  run_parts(
      cpu.threads, parts,
      [](const void* context, int part) { (*static_cast<decltype(&run)>(context))(part); }, &run);
}

}  // namespace snug::kernels
