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

config::PromptLayout layout_of(const data::Rows& rows);

/// For a plain prompt to these weights. It goes by what they learned, else by the run's first row,
/// but `data.chat` decides on the template.
config::PromptLayout prompt_layout(const config::Run& run,
                                   const std::optional<std::filesystem::path>& weights);
/// That rule, given what was learned.
config::PromptLayout prompt_layout(const config::Run& run, config::PromptLayout learned);

}  // namespace snug
