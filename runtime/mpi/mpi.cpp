module;
#include <dlfcn.h>

#include <boost/dll/shared_library.hpp>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <system_error>
#include <utility>

#include "snug_link.h"

module snug.mpi;

import snug.plugins;

namespace snug {
namespace {

/// It is never unloaded, since MPI leaves threads and exit handlers behind.
const snug_link& load_plugin() {
  const std::filesystem::path file = install_prefix() / SNUG_RANKS_FOLDER / "mpi.so";
  if (!std::filesystem::exists(file))
    throw InputError("this Snug was built without MPI: there is no " + file.string());
  namespace dll = boost::dll;
  // Open MPI's components look for its symbols in the global scope.
  const auto mode = dll::load_mode::rtld_now | dll::load_mode::rtld_global;
  std::error_code failed;
  const dll::shared_library library(file, mode | static_cast<dll::load_mode::type>(RTLD_NODELETE),
                                    failed);
  if (failed)
    throw InputError(std::format(
        "cannot load MPI: {}; add the folder of Open MPI's libmpi.so to LD_LIBRARY_PATH",
        dlerror()));  // NOLINT(concurrency-mt-unsafe): glibc's is for each thread
  const char* const entry = "snug_link_entry";
  const snug_link* link = library.has(entry) ? library.get<const snug_link*()>(entry)() : nullptr;
  if (link == nullptr || link->version != SNUG_LINK_VERSION)
    throw InputError(file.string() + " is from another version of Snug");
  return *link;
}

std::int32_t size_of(std::span<const std::byte> bytes) {
  return static_cast<std::int32_t>(bytes.size());
}

class MpiLink final : public RankLink {
 public:
  explicit MpiLink(const void* communicator) {
    if (const char* refusal = calls_.open(communicator, &state_, &place_))
      throw InputError(refusal);
  }
  MpiLink(const MpiLink&) = delete;
  ~MpiLink() override { calls_.close(state_); }

  Place place() const override {
    return {{place_.rank, place_.ranks}, place_.host, place_.any_thread != 0};
  }
  void exchange(std::span<const std::byte> sent, int to, std::span<std::byte> received,
                int from) override {
    calls_.exchange(state_, sent.data(), size_of(sent), to, received.data(), size_of(received),
                    from);
  }
  void gather(std::span<const std::byte> own, std::span<std::byte> all) override {
    calls_.gather(state_, own.data(), size_of(own), all.data());
  }
  void abort(int status) override { calls_.abort(state_, status); }

 private:
  const snug_link& calls_ = load_plugin();
  void* state_ = nullptr;
  snug_link_place place_{};
};

/// How many tasks a launcher says that it started.
std::optional<long> tasks_in(const char* variable) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): the environment is written before any thread starts.
  const char* count = std::getenv(variable);
  return count ? std::optional(std::strtol(count, nullptr, 10)) : std::nullopt;
}

/// Each of its tasks would train alone, into the same folder.
void refuse_other_launchers() {
  // Not SLURM_NTASKS, which a batch script has too.
  for (const auto& [variable, launcher] : {std::pair{"SLURM_STEP_NUM_TASKS", "srun"},
                                           {"PMI_SIZE", "MPICH or Intel MPI"},
                                           {"MV2_COMM_WORLD_SIZE", "MVAPICH"},
                                           {"MPI_LOCALNRANKS", "MPICH"},
                                           {"LOCAL_WORLD_SIZE", "torchrun"},
                                           {"WORLD_SIZE", "torchrun"}})
    if (const long tasks = tasks_in(variable).value_or(1); tasks > 1)
      throw InputError(std::format(
          "this is one of {} tasks of {}, but Snug's ranks train together only under Open MPI's "
          "mpirun; use that, or unset {} if each task has a run of its own",
          tasks, launcher, variable));
}

}  // namespace

Ranks launched_ranks() {
  const std::optional<long> ranks = tasks_in("OMPI_COMM_WORLD_SIZE");
  if (ranks > 1) return Ranks(std::make_unique<MpiLink>(nullptr));
  refuse_other_launchers();
  return Ranks();
}

Ranks ranks_of(const void* communicator) {
  return communicator ? Ranks(std::make_unique<MpiLink>(communicator)) : Ranks();
}

}  // namespace snug
