// Ranks over MPI, through a plugin that is loaded only when there are several.
export module snug.mpi;

export import snug.ranks;

export namespace snug {

/// Those that mpirun started, or else this process alone.
Ranks launched_ranks();

/// Those of a host's MPI_Comm, which `communicator` points to; if it is null, this process alone.
Ranks ranks_of(const void* communicator);

}  // namespace snug
