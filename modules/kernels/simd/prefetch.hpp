#pragma once

#include "lanes.hpp"

namespace snug::simd::SNUG_SIMD_NAMESPACE {

/// Fetches regions of memory a few cache lines at each step of some arithmetic. Asked for all at
/// once, they would stall the core as long as loading them does.
class Prefetcher {
 public:
  Prefetcher(Regions regions, Count steps) : next_(regions.data), end_(next_ + regions.count) {
    Count lines = 0;
    for (const Region* region = next_; region != end_; ++region)
      lines += region->runs * ((region->run_bytes + line_bytes - 1) / line_bytes);
    if (lines > 0) pace_ = (lines + steps - 1) / steps;
  }

  void step() {
    for (Count lines = pace_; lines > 0;) {
      while (region_.runs == 0) {
        if (next_ == end_) return;
        region_ = *next_++;
      }
      const char* run = static_cast<const char*>(region_.data);
      for (; lines > 0 && offset_ < region_.run_bytes; --lines, offset_ += line_bytes)
        fetch(run + offset_);
      if (offset_ < region_.run_bytes) return;
      offset_ = 0;
      region_.data = run + region_.stride;
      --region_.runs;
    }
  }

 private:
  static constexpr Count line_bytes = line_floats * sizeof(float);

  const Region* next_;
  const Region* end_;
  Region region_{};  ///< what is left of the one before `next_`
  Count offset_ = 0;
  Count pace_ = 0;
};

}  // namespace snug::simd::SNUG_SIMD_NAMESPACE
