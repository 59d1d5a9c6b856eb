module;
#include <atomic>

#include "simd/table.hpp"
#include "team.hpp"

module snug.kernels;

namespace snug::kernels {

void run_parts(int threads, int parts, void (*body)(const void*, int), const void* context) {
  team::run(threads, parts, body, context);
}

int default_threads() { return team::default_size(); }

Index multiply_add(const Cpu& cpu, Index rounds) {
  std::atomic<Index> operations = 0;
  split(cpu, cpu.threads, float_grain,
        [&](Part) { operations += routines(cpu).multiply_add(rounds); });
  return operations;
}

void warm_up(const Cpu& cpu) {
  split(cpu, cpu.threads, float_grain, [](Part) {});
}

}  // namespace snug::kernels
