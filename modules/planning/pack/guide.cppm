// What the exact search tries first.
module;
#include <cstdint>
#include <vector>

module snug.pack:guide;

import snug.schedule;
import :cluster;
import :partial_layout;
import :work;

namespace snug {

/// Steers a series of attempts at one cluster. An early mistake can trap a search for ever, so
/// attempts are short, each has other preferences, and each starts where the others failed.
class Guide {
 public:
  explicit Guide(const Cluster& cluster);

  /// Begins an attempt, and returns how many placements it may take back.
  std::int64_t restart();

  /// A pending block whose floor is the lowest of all.
  BlockId choose(const PartialLayout& layout, WorkBudget& budget);

  void note_overflow(Section section);

 private:
  const Cluster& cluster_;
  std::vector<double> strains_;  ///< by block: 1 if it is live at the peak, and falling fast
  std::vector<double> merits_;   ///< by block, for this attempt
  std::vector<double> blames_;   ///< by section: overflows, of which the latest count most
  double next_blame_ = 1;
  std::uint64_t attempts_ = 0;
  std::vector<BlockId> lowest_;  ///< scratch
};

}  // namespace snug
