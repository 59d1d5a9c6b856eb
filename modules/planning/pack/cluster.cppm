// The packing problem, cut into parts that can be solved alone.
module;
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

module snug.pack:cluster;

import snug.schedule;

namespace snug {

using BlockId = std::uint32_t;

/// Time is counted in sections: one for each largest set of buffers that are live together.
using Section = std::uint32_t;

/// A buffer that is live over the sections [begin, end).
struct Block {
  Bytes size;
  Section begin;
  Section end;

  Section length() const { return end - begin; }
  bool covers(Section section) const { return begin <= section && section < end; }
  bool meets(const Block& other) const { return begin < other.end && other.begin < end; }
};

/// Buffers whose addresses depend on one another's, and on no others.
struct Cluster {
  Bytes base = 0;                    ///< the space below is taken
  std::vector<Block> blocks;         ///< in order of `begin`
  std::vector<std::size_t> buffers;  ///< the one that each block stands for
  std::vector<Bytes> loads;          ///< the bytes live in each section
};

/// The addresses of a cluster's blocks, and the end of the highest.
struct Layout {
  std::vector<Bytes> offsets;
  Bytes height = 0;
};

struct Decomposition {
  std::vector<Bytes> offsets;  ///< by buffer; final for those that are in no cluster
  std::vector<Cluster> clusters;
};

/// Settles the buffers whose best address is plain, and groups the rest. No packing is lost that
/// is lower than all those that remain. The peak must be known not to overflow.
Decomposition decompose(std::span<const Buffer> buffers);

/// For each block, the greatest load over its lifetime.
std::vector<Bytes> pressures_of(const Cluster& cluster);

}  // namespace snug
