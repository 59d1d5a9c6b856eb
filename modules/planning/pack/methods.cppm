// The ways to pack one cluster: greedy passes in several orders, an exact search, and a last
// resort.
module snug.pack:methods;

import snug.schedule;
import :cluster;
import :guide;
import :work;

namespace snug {

inline constexpr int quick_passes = 12;

/// Makes passes until the height of `best`, which may start empty, is `goal` or less. Beyond the
/// first `least_passes`, it goes on only while the budget holds more than `reserve`.
void pack_greedily(const Cluster& cluster, Bytes goal, int least_passes, Work reserve,
                   WorkBudget& budget, Layout& best);

enum class Verdict { Found, Impossible, Undecided };

/// Makes one attempt to fit a cluster below `capacity`, which must hold the load of every section.
/// What it costs is taken from `budget`. If it finds a layout, that replaces `layout`.
Verdict search(const Cluster& cluster, Bytes capacity, Guide& guide, WorkBudget& budget,
               Layout& layout);

/// For when no time is left for a greedy pass. As in an allocator, each block in turn takes one of
/// the smallest gaps that hold it. That takes about as long as sorting the blocks.
Layout good_fit(const Cluster& cluster);

}  // namespace snug
