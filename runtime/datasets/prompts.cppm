// How a run's rows and prompts meet its model's chat template.
module;
#include <filesystem>
#include <optional>

export module snug.datasets:prompts;

import snug.config;
import snug.text;

export namespace snug {

/// For the rows of one of the run's sources, or for a host's strings.
data::RowOptions row_options(const config::Run& run, const config::Source& source,
                             const data::Tokenizer& tokenizer);

/// Whether a plain prompt goes through the template, as the run's rows do. It goes by `data.chat`,
/// else by what the weights learned, else by the run's first row.
bool wraps_prompts(const config::Run& run, const std::optional<std::filesystem::path>& weights);

}  // namespace snug
