#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "rig.hpp"

#ifndef SNUG_SANITIZED  // a sanitizer has its own allocator, and takes its own page faults

namespace {

std::atomic<long> allocations = 0;

}  // namespace

// Out of line, or gcc sees malloc meet delete and warns.
[[gnu::noinline]] void* operator new(std::size_t size) {
  ++allocations;
  if (void* block = std::malloc(size)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}

namespace snug {
namespace {

struct Usage {
  long allocations;
  long page_faults;  ///< in a sum over updates: those that took any
  long heap;
};

Usage usage_now() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return {allocations, usage.ru_minflt + usage.ru_majflt, static_cast<long>(mallinfo2().uordblks)};
}

/// What twenty updates add, each with a short last micro-batch, after a few to settle.
Usage usage_of(const std::string& model, int threads = 2, const std::string& type = "adamw") {
  const Program program = program_of(
      synthetic_run(model, R"(, "optimizer": {"clip_norm": 1, "type": ")" + type + "\"}"), threads);
  const auto dataset = data::synthetic_dataset(11, RandomKey(0), program.format);
  Rig rig(program, request_for(program, 11, 4, "sqrt"));
  for (int i = 0; i < 5; ++i) rig.update(*dataset, 0, 11, 1e-3);
  const Usage before = usage_now();
  long faulting = 0;
  for (int i = 0; i < 20; ++i) {
    const long faults = usage_now().page_faults;
    rig.update(*dataset, 0, 11, 1e-3);
    faulting += usage_now().page_faults > faults ? 1 : 0;
  }
  const Usage after = usage_now();
  return {after.allocations - before.allocations, faulting, after.heap - before.heap};
}

// The kernel causes a burst at times, when it moves pages. What Snug caused would recur.
constexpr long stray_faults = 6;

TEST(SteadyStep, AllocatesNothing) {
  for (
      const char* model :
      {R"({"type": "transformer", "config": {"model_type": "gpt2", "vocab_size": 64, "n_embd": 64, "n_head": 2, "n_layer": 2, "n_positions": 96}})",
       R"({"type": "sequential", "input": [16, 32, 32], "layers": [{"type": "conv2d", "out": 16, "kernel": 3}, {"type": "batch_norm"}, {"type": "max_pool2d", "kernel": 2},
            {"type": "group_norm", "groups": 2}, {"type": "flatten"}, {"type": "linear", "out": 10}]})"}) {
    for (const int threads : {2, 8}) {  // with more, not every op has work for all
      const Usage usage = usage_of(model, threads);
      EXPECT_EQ(usage.allocations, 0);
      EXPECT_EQ(usage.heap, 0);
      EXPECT_LT(usage.page_faults, stray_faults);
    }
  }
}

TEST(SteadyStep, NoOptimizerAllocates) {
  const Catalog catalog;
  for (const Plugin& plugin : catalog.plugins()) {
    if (plugin.kind != PluginKind::Optimizer) continue;
    const Usage usage = usage_of(R"({"type": "sequential", "input": [300], "layers": [
        {"type": "linear", "out": 70}]})",
                                 2, plugin.name);
    EXPECT_EQ(usage.allocations, 0) << plugin.name;
  }
}

TEST(SteadyStep, OneDnnKeepsNothingThatItAllocates) {
  const Usage usage = usage_of(R"({"type": "sequential", "input": [8, 16, 16], "layers": [
      {"type": "repeat", "times": 2, "layers": [{"type": "conv2d", "out": 16, "kernel": 2}]}, {"type": "global_avg_pool"}]})");
  EXPECT_LT(usage.heap, 8 * kib);  // glibc counts its per-thread cache of freed blocks as in use
  EXPECT_LT(usage.page_faults, stray_faults);
}

}  // namespace
}  // namespace snug

#endif
