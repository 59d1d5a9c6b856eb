// What a run remembers of its validations, so that a resumed one keeps and stops as it would have.
module;
#include <optional>
#include <string>

export module snug.snapshots:validations;

import snug.report;
import snug.weights;

export namespace snug {

struct Validations {
  std::string samples;  ///< identifies them, since losses on other samples do not compare
  std::optional<double> starting_loss;
  std::optional<Evaluation> best;  ///< the earliest with the lowest finite loss
  Index best_step = 0;
  Index latest_step = 0;
  Index since_best = 0;  ///< how many have come after it

  void add(Index step, const Evaluation& result);
};

data::Metadata metadata_of(const Validations& validations);
Validations validations_in(const data::Metadata& metadata);

}  // namespace snug
