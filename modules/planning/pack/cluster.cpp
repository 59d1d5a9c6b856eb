module;
#include <algorithm>
#include <cstddef>
#include <functional>
#include <limits>
#include <span>
#include <tuple>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;

namespace snug {
namespace {

/// The buffers that take space, by start, each ahead of those whose lifetimes it contains.
std::vector<std::size_t> outermost_first(std::span<const Buffer> buffers) {
  // Sorting the keys themselves, and not indices to them, spares a cache miss in each comparison.
  std::vector<std::tuple<Index, Index, std::size_t>> keys;
  for (std::size_t i = 0; i < buffers.size(); ++i)
    if (buffers[i].size > 0) keys.emplace_back(buffers[i].lower, ~buffers[i].upper, i);
  std::ranges::sort(keys);
  std::vector<std::size_t> order(keys.size());
  std::ranges::transform(keys, order.begin(), [](const auto& key) { return std::get<2>(key); });
  return order;
}

/// Marks each buffer that is outlived by one that starts during its life.
std::vector<bool> find_outlived(std::span<const Buffer> buffers,
                                std::span<const std::size_t> order) {
  std::vector<bool> outlived(buffers.size());
  std::vector<std::size_t> open;  // the soonest to end is last
  for (const std::size_t next : order) {
    for (; !open.empty() && buffers[open.back()].upper < buffers[next].upper; open.pop_back())
      outlived[open.back()] = buffers[open.back()].upper > buffers[next].lower;
    open.push_back(next);
  }
  return outlived;
}

/// Fills in a cluster's blocks and loads. A section ends at the first release after an allocation.
void cut_into_sections(std::span<const Buffer> buffers, Cluster& cluster) {
  const auto buffer = [&](BlockId id) -> const Buffer& { return buffers[cluster.buffers[id]]; };
  std::vector<std::pair<Index, BlockId>> releases(cluster.buffers.size());
  for (BlockId id = 0; id < releases.size(); ++id) releases[id] = {buffer(id).upper, id};
  std::ranges::sort(releases);

  cluster.blocks.resize(releases.size());
  BlockId next = 0;
  Bytes live = 0;
  for (const auto& [upper, released] : releases) {
    const BlockId first = next;
    for (; next < releases.size() && buffer(next).lower < upper; ++next) {
      cluster.blocks[next] = {buffer(next).size, static_cast<Section>(cluster.loads.size())};
      live += buffer(next).size;
    }
    if (next > first) cluster.loads.push_back(live);
    cluster.blocks[released].end = static_cast<Section>(cluster.loads.size());
    live -= buffer(released).size;
  }
}

}  // namespace

// A buffer whose lifetime contains those of all that it meets can go under them: in any packing,
// moving it to the bottom lifts only what was below it, and into the space that it left.
Decomposition decompose(std::span<const Buffer> buffers) {
  const std::vector<std::size_t> order = outermost_first(buffers);
  const std::vector<bool> outlived = find_outlived(buffers, order);

  Decomposition parts{.offsets = std::vector<Bytes>(buffers.size())};
  std::vector<std::size_t> settled;  // those still live, from the bottom up
  Index cluster_end = std::numeric_limits<Index>::min();
  for (const std::size_t next : order) {
    const Buffer& buffer = buffers[next];
    if (buffer.lower >= cluster_end) {
      while (!settled.empty() && buffers[settled.back()].upper <= buffer.lower) settled.pop_back();
      const Bytes base =
          settled.empty() ? 0 : parts.offsets[settled.back()] + buffers[settled.back()].size;
      if (!outlived[next]) {
        parts.offsets[next] = base;
        settled.push_back(next);
        continue;
      }
      parts.clusters.push_back({.base = base});
    }
    parts.clusters.back().buffers.push_back(next);
    cluster_end = std::max(cluster_end, buffer.upper);
  }
  for (Cluster& cluster : parts.clusters) cut_into_sections(buffers, cluster);
  return parts;
}

std::vector<Bytes> pressures_of(const Cluster& cluster) {
  const std::vector<Bytes>& loads = cluster.loads;
  std::vector<Bytes> pressures(cluster.blocks.size());
  std::vector<Section> records;  // each new greatest load from `section` on, the earliest last
  auto section = static_cast<Section>(loads.size());
  for (std::size_t id = pressures.size(); id-- > 0;) {
    const Block& block = cluster.blocks[id];
    while (section > block.begin) {
      --section;
      while (!records.empty() && loads[records.back()] <= loads[section]) records.pop_back();
      records.push_back(section);
    }
    pressures[id] = loads[*std::ranges::upper_bound(records, block.end, std::greater{})];
  }
  return pressures;
}

}  // namespace snug
