// The last resort, when no time is left for a greedy pass.
module snug.pack:good_fit;

import :cluster;

namespace snug {

/// Does as an allocator would: each block in turn takes one of the smallest gaps that hold it. That
/// takes about as long as sorting the blocks, whatever the shape of the cluster.
Layout good_fit(const Cluster& cluster);

}  // namespace snug
