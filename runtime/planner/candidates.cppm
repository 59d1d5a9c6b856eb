module;
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.planner:candidates;

import snug.planner;

namespace snug {

using Strategies = std::vector<const Plugin*>;

/// What the program needs at one micro-batch size, whatever the schedule and the budget.
struct Size {
  Index micro_batch;
  Index ops;
  Bytes persistent;
  Bytes fixed;        ///< the persistent tensors, the overhead and one step for each op
  Bytes floor;        ///< that and the largest other tensor, which no plan gets below
  Bytes plain;        ///< that and the peak with nothing recomputed
  double least_cost;  ///< with nothing recomputed
};

/// What a strategy gives for a budget that it cannot meet. That takes it the longest to find.
struct SmallestAnswer {
  Answer answer;
  Bytes peak;
  Bytes workspace;
};

/// The strategies and micro-batch sizes that one search may choose from, and what it has learnt
/// about them. Strategies are grouped by what it costs to ask them.
class Candidates {
 public:
  Candidates(const Catalog& catalog, const PlanRequest& request);

  Size size(Index micro_batch);
  /// Only one is held at a time, so the reference lasts until another micro-batch is asked about.
  const Workload& workload(Index micro_batch);
  Workload take_workload(Index micro_batch);
  bool recomputes(const Choice& choice) {
    return std::ssize(choice.schedule) > size(choice.micro_batch).ops;
  }

  Strategies fixed;  ///< whose answer does not depend on the budget
  Strategies budgeted;
  Strategies refining;
  /// From the least up: for each number of micro-batches, the size that shares a batch most evenly.
  std::vector<Index> micro_batches;

  std::map<std::pair<const Plugin*, Index>, SmallestAnswer> smallest_answers;  ///< by micro-batch
  bool proven_infeasible = false;
  std::vector<std::string> warnings;

 private:
  const PlanRequest& request_;
  std::map<Index, Size> sizes_;
  std::optional<std::pair<Index, Workload>> latest_;
};

}  // namespace snug
