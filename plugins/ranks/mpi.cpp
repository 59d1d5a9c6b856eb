// Snug's link over MPI. Only a run on several ranks loads it.
#include <mpi.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <span>
#include <thread>

#include "snug_link.h"

namespace {

struct Link {
  MPI_Comm ranks = MPI_COMM_NULL;  ///< a copy, so that no message is taken for the host's
  bool started_mpi = false;
};

MPI_Comm ranks_of(void* state) { return static_cast<Link*>(state)->ranks; }

/// MPI's own wait spins, on a core that the backward pass or another rank could use.
void wait_for(std::span<MPI_Request> requests) {
  using namespace std::chrono_literals;
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0;;) {
    MPI_Testall(static_cast<int>(requests.size()), requests.data(), &done, MPI_STATUSES_IGNORE);
    if (done != 0) return;
    const auto waited = std::chrono::steady_clock::now() - start;
    if (waited > 100us)
      std::this_thread::sleep_for(std::min<decltype(waited / 8)>(waited / 8, 500us));
  }
}

int lowest_rank_on_host(MPI_Comm ranks, int rank) {
  MPI_Comm host = MPI_COMM_NULL;
  MPI_Comm_split_type(ranks, MPI_COMM_TYPE_SHARED, rank, MPI_INFO_NULL, &host);
  MPI_Bcast(&rank, 1, MPI_INT, 0, host);
  MPI_Comm_free(&host);
  return rank;
}

const char* open_link(const void* communicator, void** state, snug_link_place* place) {
  int started = 0;
  int ended = 0;
  MPI_Initialized(&started);
  MPI_Finalized(&ended);
  if (ended != 0) return "MPI has been finalized";
  if (communicator != nullptr && started == 0) return "MPI has not been initialized";
  MPI_Comm given = communicator ? *static_cast<const MPI_Comm*>(communicator) : MPI_COMM_WORLD;
  if (given == MPI_COMM_NULL) return "the communicator is MPI_COMM_NULL";

  int threads = 0;
  if (started == 0) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &threads);
  MPI_Query_thread(&threads);
  Link link{.started_mpi = started == 0};
  MPI_Comm_dup(given, &link.ranks);
  MPI_Comm_set_errhandler(link.ranks, MPI_ERRORS_ARE_FATAL);
  MPI_Comm_rank(link.ranks, &place->rank);
  MPI_Comm_size(link.ranks, &place->ranks);
  place->host = lowest_rank_on_host(link.ranks, place->rank);
  place->any_thread = threads >= MPI_THREAD_SERIALIZED ? 1 : 0;
  *state = new Link(link);
  return nullptr;
}

void close_link(void* state) {
  auto* link = static_cast<Link*>(state);
  int ended = 0;
  MPI_Finalized(&ended);  // a host may end MPI before its trainer
  if (ended == 0) MPI_Comm_free(&link->ranks);
  if (link->started_mpi) MPI_Finalize();
  delete link;
}

void exchange(void* state, const void* sent, int32_t sent_bytes, int32_t to, void* received,
              int32_t received_bytes, int32_t from) {
  std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
  if (received_bytes > 0)
    MPI_Irecv(received, received_bytes, MPI_BYTE, from, 0, ranks_of(state), &requests.front());
  if (sent_bytes > 0)
    MPI_Isend(sent, sent_bytes, MPI_BYTE, to, 0, ranks_of(state), &requests.back());
  wait_for(requests);
}

void gather(void* state, const void* own, int32_t bytes, void* all) {
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Iallgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, ranks_of(state), &request);
  wait_for({&request, 1});
}

void end_all(void* state, int32_t status) { MPI_Abort(ranks_of(state), status); }

}  // namespace

extern "C" __attribute__((visibility("default"))) const snug_link* snug_link_entry() {
  static constexpr snug_link link{SNUG_LINK_VERSION, open_link, close_link,
                                  exchange,          gather,    end_all};
  return &link;
}
