// The quick method: greedy passes in several orders.
module snug.pack:greedy;

import snug.schedule;
import :cluster;
import :work;

namespace snug {

inline constexpr int quick_passes = 12;

/// Makes passes until the height of `best`, which may start empty, is `goal` or less. Beyond the
/// first `least_passes`, it goes on only while the budget holds more than `reserve`.
void pack_greedily(const Cluster& cluster, Bytes goal, int least_passes, Work reserve,
                   WorkBudget& budget, Layout& best);

}  // namespace snug
