// A run goes on only from its own base and data, which are known by their content.
module;
#include <optional>

module snug.trainer:resumption;

import snug.config;
import :holdout;
import :programs;
import :snapshot;
import :weights;

namespace snug {

/// Adds which weights the run started from. `weights` are the snapshot's, if it resumes.
void record_base(config::Settings& settings, const config::Run& run,
                 const std::optional<Snapshot>& resumed, const StartingWeights& weights);

/// These throw InputError if what the config names is not what the snapshot's run had.
void require_same_base(const config::Run& run, const Snapshot& resumed,
                       const StartingWeights& saved, const Program& program);
void require_same_samples(const Snapshot& resumed, const Holdout& holdout,
                          const config::Settings& now);

}  // namespace snug
