// The memory and the cores that the process has, and may have.
module;
#include <cstdint>
#include <filesystem>
#include <optional>

export module snug.os:resources;

import snug.core;

export namespace snug {

/// The process's resident size now, and the kernel's record of its greatest (VmHWM).
Bytes resident_bytes();
Bytes peak_resident_bytes();

/// What `ulimit -v` and `ulimit -d` leave, if either is set, less the stacks of the few threads
/// that a run starts once it is planned. That may be below 0.
std::optional<Bytes> address_space_left();

/// What the machine, every enclosing cgroup and those limits leave. `root` holds proc/ and sys/.
Bytes available_bytes(const std::filesystem::path& root = "/");

/// The part of what is free that Snug takes when no budget is named, since other programs grow too.
constexpr Bytes fair_share(Bytes free) { return free / 10 * 9; }

/// The processes of one job on a host, with this one.
struct Neighbours {
  int on_host = 1;
  int on_same_cores = 1;  ///< those whose `affinity_key` is this one's
};

/// Its share of the cores that the process may run on, less what a cgroup's quota withholds.
int usable_cores(const std::filesystem::path& root = "/", Neighbours neighbours = {});
/// How many threads have room for their stacks in the address space that is left, if it is limited.
std::optional<int> threads_that_fit();
/// What OMP_NUM_THREADS asks for, if it is set. Throws InputError if that is no count, on which
/// LLVM's OpenMP would abort.
std::optional<int> requested_threads();
/// Unsets an empty OMP_NUM_THREADS, as a script leaves that copies an unset variable. For a program
/// to call before it starts a thread, and never for a library.
void forget_empty_thread_count();
/// Stands for the set of cores that the process may run on.
std::uint32_t affinity_key();
/// Of the whole machine.
int online_cores();

/// Returns the heap's free pages to the system.
void release_free_memory();

/// Keeps the whole process's resident size close to what it uses: no huge pages where none were
/// asked for, and no freed blocks held back. For a program to call, and never for a library.
void keep_process_lean();

}  // namespace snug
