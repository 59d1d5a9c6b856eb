// Which format a path of text is in.
module;
#include <filesystem>
#include <optional>
#include <span>
#include <string>

export module snug.datasets:formats;

import snug.config;
import snug.report;

export namespace snug {

/// What a folder of data may hold that is no data.
struct OwnFiles {
  std::filesystem::path run_file;
  std::optional<std::filesystem::path> model_folder;
  std::optional<std::filesystem::path> output_folder;
};

OwnFiles own_files(const config::Run& run);

/// Jsonl, CsvRows or Text, by name and content, for a file, a gzipped one or a folder. Throws
/// InputError for a binary file, and for a folder with no text or with rows beside another format.
config::Source::Format text_format_of(const std::filesystem::path& path,
                                      const std::optional<std::string>& encoding = {},
                                      const OwnFiles& own = {});

/// Jsonl or CsvRows, for a classifier or an embedding model. A file of another name is CSV if its
/// first line has the `columns`. None for plain text.
std::optional<config::Source::Format> rows_format_of(const std::filesystem::path& path,
                                                     std::span<const std::string> columns,
                                                     const std::optional<std::string>& encoding,
                                                     const OwnFiles& own = {});
/// The same, but plain text is an InputError.
config::Source::Format require_rows(const std::filesystem::path& path,
                                    std::span<const std::string> columns,
                                    const std::optional<std::string>& encoding,
                                    const OwnFiles& own);

/// What the first row of a file, or of a folder's first, is for. None if it does not tell.
std::optional<config::ModelTask> task_of_rows(const std::filesystem::path& path,
                                              config::Source::Format format,
                                              const std::optional<std::string>& encoding,
                                              const OwnFiles& own);

/// Throws InputError if the run would learn from a folder's held-out rows, beside its training
/// rows.
void refuse_mixed_splits(const config::Run& run);

}  // namespace snug

namespace snug {

/// Such as the README that comes with a data set's rows.
bool is_documentation(const std::filesystem::path& file);

/// For the files of the format "text". It throws InputError if they are plainly rows and it
/// `may_refuse`, and else warns of any that are.
void check_is_prose(std::span<const std::string> files, const std::optional<std::string>& encoding,
                    bool may_refuse, const Notice& notice);

}  // namespace snug
