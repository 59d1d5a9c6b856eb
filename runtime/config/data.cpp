module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

module snug.config;

import snug.textio;

namespace snug::config {
namespace {

using Format = Source::Format;

constexpr Index most_prefetch = 1024;

std::vector<std::string> keys_of(Format format, bool tokens) {
  if (format == Format::Csv)
    return {"format", "path", "target", "ignore", "separator", "decimal", "header", "encoding"};
  if (format == Format::Text) return {"format", "path", "sequence", "encoding"};
  if (format == Format::Jsonl) return {"format", "path", "sequence", "truncate", "encoding"};
  if (format == Format::CsvRows)
    return {"format", "path", "sequence", "truncate", "encoding", "separator"};
  if (format == Format::Synthetic && tokens) return {"format", "samples", "sequence"};
  if (format == Format::Synthetic) return {"format", "samples"};
  if (tokens) return {"format", "inputs", "targets"};
  return {"format", "inputs", "targets", "scale"};
}

std::vector<std::string> format_names() {
  return {"npy", "idx", "csv", "text", "jsonl", "synthetic"};
}

Format read_format(const Field& field, bool tokens) {
  const auto format = static_cast<Format>(field.choice(format_names()));
  if ((format == Format::Text || format == Format::Jsonl) && !tokens)
    field.reject("is \"" + field.string() + "\", which needs a transformer");
  return format == Format::Csv && tokens ? Format::CsvRows : format;
}

void read_column_list(const Field& field, std::vector<Columns::Column>& columns) {
  if (field) columns.clear();
  for (const Field& item : field.one_or_many()) {
    if (item.is(json::Kind::Number))
      columns.emplace_back(item.integer(-INT32_MAX));
    else
      columns.emplace_back(item.string());
  }
}

char read_separator(const Field& field) {
  const std::string text = field.string();
  if (text.size() != 1 || std::string_view(",;\t| :~^").find(text) == std::string_view::npos)
    field.reject(R"(must be a space, a tab ("\t"), or one of , ; | : ~ ^)");
  return text[0];
}

void read_columns(const Field& field, Columns& columns) {
  read_column_list(field["target"], columns.targets);
  if (columns.targets.empty()) field["target"].reject("is required: a column's name or number");
  read_column_list(field["ignore"], columns.ignore);
  if (field["decimal"]) columns.decimal = field["decimal"].choice({".", ","}) == 0 ? '.' : ',';
  if (field["header"]) field["header"].read(columns.header.emplace());
}

std::string read_encoding(const Field& field) {
  const std::string name = field.string();
  try {
    // iconv would take the locale's for no name, and options after a slash.
    if (name.empty() || name.find('/') != std::string::npos) throw InputError(name);
    const Decoder known(name);
  } catch (const InputError&) {
    field.reject(name.empty()
                     ? "cannot be empty"
                     : "is \"" + name + "\", which is no encoding that iconv --list knows");
  }
  return name;
}

/// Validation data is read as the `training` data is, unless it has keys of its own.
Source read_source(const Field& field, bool tokens, const std::optional<Source>& training) {
  Source source = training.value_or(Source{});
  if (!training || field["format"]) source.format = read_format(field["format"], tokens);
  std::vector<std::string> keys = keys_of(source.format, tokens);
  if (!training) keys.insert(keys.end(), {"shuffle", "validation", "prefetch", "pin_memory"});
  if (!training && source.format == Format::Csv) keys.emplace_back("standardize");
  if (!training && source.has_rows()) keys.emplace_back("chat");
  if (!tokens && field["sequence"]) field["sequence"].reject("is only for a transformer");
  field.allow(keys);

  source.paths.clear();
  field["sequence"].read(source.sequence, 1);
  if (field["encoding"]) source.encoding = read_encoding(field["encoding"]);
  if (field["separator"]) source.columns.separator = read_separator(field["separator"]);
  switch (source.format) {
    case Format::Npy:
    case Format::Idx:
      source.inputs = field["inputs"].path();
      source.targets = field["targets"].path();
      field["scale"].read(source.scale, json::any_number);
      break;
    case Format::Csv:
      source.paths = {field["path"].path()};
      read_columns(field, source.columns);
      break;
    case Format::Text:
    case Format::Jsonl:
    case Format::CsvRows:
      for (const Field& path : field["path"].one_or_many()) source.paths.push_back(path.path());
      if (source.paths.empty()) field["path"].reject("is required: a path, or a list of them");
      field["truncate"].read(source.truncate);
      break;
    case Format::Synthetic:
      source.samples = field["samples"].integer(1);
  }
  return source;
}

}  // namespace

std::string name_of(Format format) {
  return format_names().at(
      static_cast<std::size_t>(format == Format::CsvRows ? Format::Csv : format));
}

std::optional<bool> read_chat(const Field& field) {
  std::optional<bool> chat;
  if (field.is(json::Kind::Boolean))
    field.read(chat.emplace());
  else if (field && !field.is("auto"))
    field.reject(R"(must be "auto", true or false)");
  return chat;
}

Data read_data(const Field& data, bool tokens) {
  if (!data) data.reject("is required");
  Data result{.source = read_source(data, tokens, std::nullopt)};
  result.chat = read_chat(data["chat"]);
  data["shuffle"].read(result.shuffle);
  if (data["standardize"]) data["standardize"].read(result.standardize.emplace());
  if (data["prefetch"]) result.prefetch = data["prefetch"].integer(0, most_prefetch);
  data["pin_memory"].read(result.pin_memory);
  if (result.pin_memory && result.prefetch == 0)
    data["pin_memory"].reject("locks the prefetch buffers, so data.prefetch cannot be 0");
  const Field validation = data["validation"];
  if (validation.is(json::Kind::Object))
    result.validation = read_source(validation, tokens, result.source);
  else
    validation.read(result.held_out,
                    json::Range{0, json::below_one.most, "an object, or a fraction below 1"});
  return result;
}

}  // namespace snug::config
