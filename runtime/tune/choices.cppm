// The choices that all recipes share.
module;
#include <string>
#include <vector>

module snug.tune:choices;

import snug.tune;
import :draft;

namespace snug {

/// The run as far as it is chosen, with any length.
config::Run provisional(Draft draft, std::vector<std::string> overrides = {});

/// With one row unless they are pictures, and no notices, since training gives the same.
Inspection inspect_quietly(const config::Run& run);

/// Holds out that share, but about `most` samples at most, and sets the counts in `data`.
void choose_held_out(Draft& draft, Inspection& data, double share, Index most);

struct Length {
  Index batch = 0;
  Index updates = 0;  ///< wanted, as far as the limit on epochs allows
  Index most_epochs = 0;
  Index most_between_validations = 0;
  Index patience = 0;
};

/// The batch, the epochs and when to stop, for that many training samples.
void choose_length(Draft& draft, Index samples, const Length& length);

/// The rate, its schedule and clipping.
void choose_optimizer(Draft& draft, double adamw_rate);

}  // namespace snug
