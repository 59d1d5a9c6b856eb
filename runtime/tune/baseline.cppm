module;
#include <optional>

module snug.tune:baseline;

import snug.tune;

namespace snug {

/// From the targets of the run's data, in any format. None if it has no validation data.
std::optional<Baseline> baseline_of(config::Run run);

}  // namespace snug
