module snug.tune:recipe;

import snug.tune;
import :draft;

namespace snug {

/// Whether the run goes on with the choices in `out`/run.json, and makes none anew.
bool resumes_file(const TuneOptions& options);

/// The options as keys of that file.
Draft start_draft(const TuneOptions& options);

Inspection inspect_draft(const Draft& draft);

/// Chooses each key that the draft leaves open, and returns the data as that run will have it.
/// The budget has no say in them.
Inspection complete_draft(Draft& draft);

}  // namespace snug
