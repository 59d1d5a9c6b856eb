module;
#include <algorithm>
#include <cctype>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <system_error>
#include <vector>

module snug.datasets;

import snug.folders;
import snug.tables;
import snug.text;
import :corpus;

namespace snug {
namespace {

namespace fs = std::filesystem;
using Format = config::Source::Format;

fs::path plain_name(const fs::path& file) {
  std::string name = file.filename();
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return name.ends_with(".gz") ? fs::path(name).stem() : fs::path(name);
}

Format by_name(const fs::path& file) {
  const fs::path extension = plain_name(file).extension();
  if (extension == ".jsonl" || extension == ".json" || extension == ".ndjson") return Format::Jsonl;
  return extension == ".csv" || extension == ".tsv" ? Format::CsvRows : Format::Text;
}

Format by_content(const fs::path& file, const data::EncodingName& encoding) {
  if (data::first_form(file, {}, encoding)) return Format::Jsonl;
  // Prose may start with a line that says "Text".
  const std::optional<data::RowForm> form = data::first_form(file, {.is_csv = true}, encoding);
  const bool is_csv = form && (form != data::RowForm::Text || by_name(file) == Format::CsvRows);
  return is_csv ? Format::CsvRows : Format::Text;
}

std::optional<Format> format_of_folder(const fs::path& folder, const data::EncodingName& encoding,
                                       const Places& places) {
  const auto exclusion = [&](const fs::path& path) { return why_no_data(path, places, encoding); };
  std::set<Format> found;
  bool has_documents = false;
  for (const std::string& file :
       data::files_in({&folder, 1}, exclusion, [](const auto&, const auto&) {})) {
    has_documents = has_documents || is_documentation(file);
    if (is_documentation(file)) continue;
    // A .json may be a config, but a .jsonl is rows even if they are faulty.
    found.insert(plain_name(file).extension() == ".jsonl" ? Format::Jsonl
                                                          : by_content(file, encoding));
  }
  if (found.empty() && has_documents) return Format::Text;
  return found.size() == 1 ? std::optional(*found.begin()) : std::nullopt;
}

bool has_columns(const fs::path& file, std::span<const std::string> columns,
                 const data::EncodingName& encoding) try {
  const std::vector<std::string> names = data::column_names(file, {.encoding = encoding});
  return !columns.empty() && std::ranges::all_of(columns, [&](const std::string& column) {
    return std::ranges::count(names, data::likeness(column), data::likeness) > 0;
  });
} catch (const InputError&) {
  return false;
}

}  // namespace

bool is_documentation(const fs::path& file) {
  const fs::path name = plain_name(file);
  return name.extension() == ".md" ||
         (by_name(file) == Format::Text && (name.stem() == "readme" || name.stem() == "license"));
}

Format text_format_of(const fs::path& path, const data::EncodingName& encoding,
                      const OwnFiles& own) {
  if (std::error_code absent; fs::is_directory(path, absent)) {
    if (const std::optional<Format> format = format_of_folder(path, encoding, places_of(own)))
      return *format;
    throw InputError(path.string() + " must hold either text files, or rows in one format");
  }
  if (const Format format = by_content(path, encoding); format != Format::Text) return format;
  // Faulty rows go to their reader, which says what is wrong with them.
  if (by_name(path) != Format::Text) return by_name(path);
  if (data::is_binary_file(path, encoding))
    throw InputError(path.string() + " is a binary file, and not text, JSONL, JSON or CSV");
  return Format::Text;
}

std::optional<Format> rows_format_of(const fs::path& path, std::span<const std::string> columns,
                                     const data::EncodingName& encoding, const OwnFiles& own) {
  if (const Format format = text_format_of(path, encoding, own); format != Format::Text)
    return format;
  Omissions untold;
  const std::vector<std::string> files = listed(
      {.format = Format::CsvRows, .paths = {path}, .encoding = encoding}, places_of(own), untold);
  const auto is_csv = [&](const std::string& file) {
    return by_name(file) == Format::CsvRows || has_columns(file, columns, encoding);
  };
  return std::ranges::all_of(files, is_csv) ? std::optional(Format::CsvRows) : std::nullopt;
}

Format require_rows(const fs::path& path, std::span<const std::string> columns,
                    const data::EncodingName& encoding, const OwnFiles& own) {
  if (const auto format = rows_format_of(path, columns, encoding, own)) return *format;
  throw InputError(path.string() +
                   " is plain text, but this model learns from rows in CSV or JSONL: each with a "
                   "text and a label, or with an anchor and a positive");
}

std::optional<config::ModelTask> task_of_rows(const fs::path& path, Format format,
                                              const data::EncodingName& encoding,
                                              const OwnFiles& own) {
  if (format != Format::Jsonl && format != Format::CsvRows) return std::nullopt;
  Omissions untold;
  const std::vector<std::string> files =
      listed({.format = format, .paths = {path}, .encoding = encoding}, places_of(own), untold);
  const std::optional<data::TextJob> job =
      files.empty() ? std::nullopt : data::job_of(files[0], {format == Format::CsvRows}, encoding);
  if (job == data::TextJob::Classify) return config::ModelTask::Classify;
  return job == data::TextJob::Embed ? std::optional(config::ModelTask::Embed) : std::nullopt;
}

void refuse_mixed_splits(const config::Run& run) {
  const config::Source& source = run.data.source;
  if (!source.has_rows() || !fs::is_directory(source.paths[0])) return;
  Omissions told_later;
  std::vector<std::string> names;
  for (const fs::path& file : paths_of(run, source, told_later))
    names.push_back(*file.lexically_relative(source.paths[0]).begin());
  if (const auto splits = data::splits_among(names))
    throw InputError(std::format(
        "{0} holds the splits {1} and {2}, and would be trained on both; name {3} as the data, and "
        "score the result with: snug eval DIR {4}",
        source.paths[0].string(), splits->first, splits->second,
        (source.paths[0] / splits->first).string(), (source.paths[0] / splits->second).string()));
}

void check_is_prose(std::span<const std::string> files, const data::EncodingName& encoding,
                    bool may_refuse, const Notice& notice) {
  const auto has_rows = [&](const std::string& file) {
    return (files.size() == 1 || by_name(file) != Format::Text) &&
           by_content(file, encoding) != Format::Text;
  };
  const auto first = std::ranges::find_if(files, has_rows);
  if (first == files.end()) return;
  const std::string fault = std::format(
      R"({} holds rows, but the format "text" reads it as prose, with its keys and quotes; set )"
      R"(data.format to "{}")",
      *first, config::name_of(by_content(*first, encoding)));
  const auto is_prose = [](const std::string& file) {
    return by_name(file) == Format::Text && !is_documentation(file);
  };
  if (may_refuse && by_name(*first) != Format::Text && std::ranges::none_of(files, is_prose))
    throw InputError(fault + ", or if prose is meant, end its name with .txt");
  notice("warning: " + fault);
}

}  // namespace snug
