#include "team.hpp"

#include <omp.h>

#include <exception>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

#ifdef __SANITIZE_THREAD__
#include <sanitizer/tsan_interface.h>
#endif

namespace snug::team {
namespace {

/// Sets this thread's floating-point mode while it lives, whatever the host's is: round to nearest,
/// trap nothing, and flush denormals, which are slow and too small to matter.
class KernelFloatMode {
 public:
  KernelFloatMode(const KernelFloatMode&) = delete;
#ifdef __x86_64__
  KernelFloatMode() { _mm_setcsr(_MM_MASK_MASK | flush_results | flush_operands); }
  ~KernelFloatMode() { _mm_setcsr(saved_); }

 private:
  static constexpr unsigned flush_results = 0x8000;
  static constexpr unsigned flush_operands = 0x0040;
  unsigned saved_ = _mm_getcsr();
#else
  KernelFloatMode() = default;
#endif
};

/// ThreadSanitizer cannot see into the OpenMP runtime, so it is told of each fork and join.
struct Handover {
#ifdef __SANITIZE_THREAD__
  void give() { __tsan_release(this); }
  void take() { __tsan_acquire(this); }
#else
  void give() {}
  void take() {}
#endif
};

}  // namespace

int default_size() { return omp_get_max_threads(); }

SerialLibraries::SerialLibraries() : saved_(omp_get_max_threads()) {
  if (saved_ != 1) omp_set_num_threads(1);
}

SerialLibraries::~SerialLibraries() {
  if (saved_ != 1) omp_set_num_threads(saved_);
}

void run(int threads, int parts, void (*body)(const void*, int), const void* context) {
  if (parts == 1) {
    [[maybe_unused]] const KernelFloatMode mode;
    body(context, 0);
    return;
  }
  std::exception_ptr failure;
  Handover fork;
  Handover join;
  fork.give();
#pragma omp parallel num_threads(threads)
  {
    fork.take();
    [[maybe_unused]] const KernelFloatMode mode;
    try {
      for (int part = omp_get_thread_num(); part < parts; part += omp_get_num_threads())
        body(context, part);
    } catch (...) {
#pragma omp critical(snug_failure)
      failure = std::current_exception();
    }
    join.give();
  }
  join.take();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace snug::team
