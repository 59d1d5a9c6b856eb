// The exact method.
module snug.pack:search;

import snug.schedule;
import :cluster;
import :guide;
import :work;

namespace snug {

enum class Verdict { Found, Impossible, Undecided };

/// Makes one attempt to fit a cluster below `capacity`, which must hold the load of every section.
/// What it costs is taken from `budget`. If it finds a layout, that replaces `layout`.
Verdict search(const Cluster& cluster, Bytes capacity, Guide& guide, WorkBudget& budget,
               Layout& layout);

}  // namespace snug
