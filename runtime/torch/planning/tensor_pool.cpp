#include "tensor_pool.hpp"

#include <malloc.h>
#include <pthread.h>

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdlib>
#include <mutex>

#include "imports.hpp"
#include "page_pool.hpp"

namespace snug_torch {
namespace {

/// Below this, whole pages would waste more than malloc does.
constexpr std::size_t least_pooled = std::size_t{64} << 10;
/// More than any machine has, and little enough to be summed.
constexpr std::int64_t most_spare = std::int64_t{1} << 44;

struct Shared {
  std::mutex mutex;
  PagePool pool;
  std::int64_t users = 0;
  std::int64_t spare_bytes = 0;
};

/// Never destroyed, since tensors are freed until the very exit.
Shared& shared() {
  static auto* const state = new Shared;
  return *state;
}

int allocate(void** result, std::size_t alignment, std::size_t bytes) noexcept {
  if (bytes >= least_pooled && alignment <= PagePool::page_bytes()) {
    const std::scoped_lock lock(shared().mutex);
    *result = shared().users > 0 ? shared().pool.take(bytes) : nullptr;
    if (*result != nullptr) return 0;
  }
  return posix_memalign(result, alignment, bytes);
}

void release(void* block) noexcept {
  if (block != nullptr && std::bit_cast<std::uintptr_t>(block) % PagePool::page_bytes() == 0) {
    const std::scoped_lock lock(shared().mutex);
    if (shared().pool.give_back(block)) {
      shared().pool.shrink_to(static_cast<std::size_t>(shared().spare_bytes));
      return;
    }
  }
  std::free(block);  // NOLINT(*-no-malloc)
}

/// `c10::SetCPUAllocator` would tie the wheel to one release of PyTorch. These two calls do not,
/// and they leave its allocator in place, which reports to the profiler.
void install() {
  const auto unlock = [] { shared().mutex.unlock(); };
  pthread_atfork([] { shared().mutex.lock(); }, unlock, unlock);  // data loaders fork
  if (redirect_import("libc10.so", "free", reinterpret_cast<void*>(&release)))
    redirect_import("libc10.so", "posix_memalign", reinterpret_cast<void*>(&allocate));
}

}  // namespace

TensorPool::TensorPool(std::int64_t spare_bytes) : spare_bytes_(std::min(spare_bytes, most_spare)) {
  Shared& state = shared();
  static std::once_flag installed;
  std::call_once(installed, install);
  trim_heap();  // what earlier tensors left there would not be used again
  const std::scoped_lock lock(state.mutex);
  ++state.users;
  state.spare_bytes += spare_bytes_;
}

TensorPool::~TensorPool() {
  Shared& state = shared();
  const std::scoped_lock lock(state.mutex);
  --state.users;
  state.spare_bytes -= spare_bytes_;
  state.pool.shrink_to(static_cast<std::size_t>(state.spare_bytes));
}

void trim_heap() {
#ifdef __GLIBC__
  malloc_trim(0);
#endif
}

}  // namespace snug_torch
