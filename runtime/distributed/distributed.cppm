// Training on several ranks: what they must agree on, and the sums of their gradients.
module;
#include <exception>
#include <functional>
#include <string>

export module snug.distributed;

export import :reducer;
import snug.config;
import snug.executor;
import snug.ranks;
import snug.report;

export namespace snug {

/// The run's threads, by default this rank's share of the host's cores; and the best instruction
/// set that all ranks have, so that they round their updates alike.
Cpu cpu_among(const config::Run& run, Ranks& ranks, const Notice& notice);

/// The run's settings that all ranks must have alike.
config::Settings common_settings(const config::Run& run);
/// Throws InputError, naming the setting, on a rank that has another value than rank 0.
void require_alike(Ranks& ranks, const config::Settings& own);

/// Of what a weights file would hold, in whichever dtype this rank has it.
std::string checksum_of(const Graph& graph, const Executor& executor);

/// Calls `plan(shards)`, which returns the bytes that its plan offloads for each update, or throws
/// BudgetError. The last call decides. Unless the run says whether to shard, that is done if it
/// lets the ranks fit, or offload less.
void plan_sharding(const config::Run& run, Ranks& ranks, const std::function<Bytes(bool)>& plan);

/// Tells the other ranks that this one has failed, with the command's exit status. Of refused
/// budgets, the greatest minimum is the one to report.
RankFailure tell_ranks(Ranks& ranks, const std::exception& error);

/// Gives every rank the running statistics of rank 0, which are the ones that are saved.
void share_statistics(Ranks& ranks, const Graph& graph, const Executor& executor);

}  // namespace snug
