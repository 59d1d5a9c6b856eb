module;
#include <filesystem>
#include <optional>

export module snug.datasets:schema;

import snug.config;
import snug.report;

export namespace snug {

/// Gives the model the classes and sizes that it leaves to its data, which must come before any
/// graph of it. They are those of the `learned` weights, if there are any and they tell.
void settle_schema(config::Run& run, const std::optional<std::filesystem::path>& learned,
                   const Notice& notice);

/// For a model that is to be used with its starting weights. Throws InputError if it is a
/// pretrained one that has learned no such classes.
void require_head(const config::Model& model);

}  // namespace snug
