module;
#include <cstddef>
#include <span>

export module snug.kernels:memory;

import snug.core;

export namespace snug::kernels {

/// Where a parameter's gradient goes. Kernels add to what is there, so accumulating needs no
/// second buffer.
struct Sum {
  float* data;
  bool add;  ///< false for the first term, when `data` holds nothing yet
};

/// A kernel's working space, handed out in aligned pieces.
class Scratch {
 public:
  /// `thread_scratch` holds one of `thread_scratch_bytes` for each thread.
  explicit Scratch(std::span<std::byte> space, std::byte* thread_scratch = nullptr,
                   Bytes thread_scratch_bytes = 0)
      : space_(space),
        thread_scratch_(thread_scratch),
        thread_scratch_bytes_(thread_scratch_bytes) {}

  /// What `floats(count)` uses up.
  static Bytes bytes_for(Index count) { return align_up(checked_multiply(count, sizeof(float))); }

  float* floats(Index count) { return reinterpret_cast<float*>(take(bytes_for(count)).data()); }

  std::span<std::byte> take(Bytes bytes) {
    const std::span<std::byte> piece = part(0, bytes).space_;
    space_ = space_.subspan(piece.size());
    return piece;
  }

  /// One of several equal pieces, as for one of several threads.
  Scratch part(Index index, Bytes bytes) const {
    const Bytes stride = align_up(bytes);
    if ((index + 1) * stride > std::ssize(space_))
      throw Error("a kernel needs more scratch than its op declared");
    return Scratch(space_.subspan(index * stride, stride));
  }

  /// The space that this thread has in every op, and that therefore stays in its core's cache.
  Scratch of_thread(int thread) const {
    return Scratch({thread_scratch_ + thread * thread_scratch_bytes_,
                    static_cast<std::size_t>(thread_scratch_bytes_)});
  }

 private:
  std::span<std::byte> space_;
  std::byte* thread_scratch_;
  Bytes thread_scratch_bytes_;
};

}  // namespace snug::kernels
