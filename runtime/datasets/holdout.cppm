// Samples that were held out of training stay held out.
module;
#include <optional>
#include <string>

export module snug.datasets:holdout;

import snug.config;
import snug.dataset;
import snug.snapshots;

export namespace snug {

struct Holdout {
  data::Lineage lineage;
  /// How the data stands to what the weights learned from, if they tell.
  std::optional<data::Kinship> kinship;
};

data::Content content_of(const config::Source& source);

/// The split that the config asks for, with no regard for any weights.
data::Split split_of(const config::Run& run, Index samples);

/// Reads all the data, and holds out only samples that the weights have not learned from, which may
/// be none. Weights that are the run's `own` are taken to know any data that has changed.
Holdout hold_out(const config::Run& run, const data::DatasetPtr& all,
                 const data::SampleFormat& format, const Provenance& weights, bool own);

/// Why nothing could be held out.
std::string why_none_is_unseen(const Holdout& holdout);

}  // namespace snug
