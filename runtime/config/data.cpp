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

std::vector<std::string> keys_of(Format format, const Model& model) {
  const bool tokens = model.takes_tokens();
  if (format == Format::Csv)
    return {"format", "path", "target", "ignore", "separator", "decimal", "header", "encoding"};
  if (format == Format::Text) return {"format", "path", "sequence", "encoding"};
  if (format == Format::Images) return {"format", "path"};
  if (format == Format::Jsonl || format == Format::CsvRows) {
    std::vector<std::string> keys{"format", "path", "sequence", "truncate", "encoding"};
    if (format == Format::CsvRows) keys.emplace_back("separator");
    if (!model.has_task(ModelTask::Language)) keys.emplace_back("text");
    if (model.has_task(ModelTask::Classify)) keys.emplace_back("target");
    return keys;
  }
  if (format == Format::Synthetic && tokens) return {"format", "samples", "sequence"};
  if (format == Format::Synthetic) return {"format", "samples"};
  if (tokens) return {"format", "inputs", "targets"};
  return {"format", "inputs", "targets", "scale"};
}

std::vector<std::string> format_names() {
  return {"npy", "idx", "csv", "text", "jsonl", "synthetic", "images"};
}

/// What data in that format is not for, if anything.
std::optional<std::string> misfit(Format format, const Model& model) {
  const bool is_text = format == Format::Text || format == Format::Jsonl;
  if (is_text && !model.transformer()) return "needs a transformer";
  if ((is_text || format == Format::Csv) && model.transformer() && !model.takes_tokens())
    return R"(is not for a model of images; that takes "images")";
  if (format == Format::Images && model.takes_tokens()) return "is not for a model of text";
  if (format == Format::Text && !model.has_task(ModelTask::Language))
    return R"(is for model.task "language"; this model takes rows, in "jsonl" or "csv")";
  if ((format == Format::Npy || format == Format::Idx) && model.has_task(ModelTask::Embed))
    return R"(is not for model.task "embed"; that takes rows, in "jsonl" or "csv")";
  return std::nullopt;
}

Format read_format(const Field& field, const Model& model) {
  const auto format = static_cast<Format>(field.choice(format_names()));
  if (const auto fault = misfit(format, model))
    field.reject("is \"" + field.string() + "\", which " + *fault);
  return format == Format::Csv && model.takes_tokens() ? Format::CsvRows : format;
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

void read_augmentation(const Field& field, Source& source) {
  source.flips = source.crops = false;
  for (const Field& item : field.one_or_many())
    (item.choice({"flip", "crop"}) == 0 ? source.flips : source.crops) = true;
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
Source read_source(const Field& field, const Model& model, const std::optional<Source>& training) {
  Source source = training.value_or(Source{});
  if (!training || field["format"]) source.format = read_format(field["format"], model);
  std::vector<std::string> keys = keys_of(source.format, model);
  if (!training) keys.insert(keys.end(), {"shuffle", "validation", "prefetch", "pin_memory"});
  if (!training && source.format == Format::Csv) keys.emplace_back("standardize");
  if (!training && source.format == Format::Images) keys.emplace_back("augment");
  if (!training && source.has_rows() && model.has_task(ModelTask::Language))
    keys.emplace_back("chat");
  if (!model.takes_tokens() && field["sequence"])
    field["sequence"].reject("is only for a transformer that reads text");
  if (source.has_rows() && model.has_task(ModelTask::Language) && field["target"])
    field["target"].reject(R"(is for a classifier; set model.task to "classify")");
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
    case Format::Images:
      for (const Field& path : field["path"].one_or_many()) source.paths.push_back(path.path());
      if (source.paths.empty()) field["path"].reject("is required: a path, or a list of them");
      field["truncate"].read(source.truncate);
      read_text_columns(field, model, source.columns);
      read_augmentation(field["augment"], source);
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

void read_text_columns(const Field& data, const Model& model, Columns& columns) {
  if (data["target"]) columns.targets = {data["target"].string()};
  if (!data["text"]) return;
  columns.texts.clear();
  for (const Field& name : data["text"].one_or_many()) columns.texts.push_back(name.string());
  const bool embeds = model.has_task(ModelTask::Embed);
  if (columns.texts.empty() || columns.texts.size() > (embeds ? 3 : 2))
    data["text"].reject(embeds ? "must name the anchor, the positive and perhaps the negative"
                               : "must name one column, or two for a pair of texts");
}

Data read_data(const Field& data, const Model& model) {
  if (!data) data.reject("is required");
  Data result{.source = read_source(data, model, std::nullopt)};
  result.chat = read_chat(data["chat"]);
  data["shuffle"].read(result.shuffle);
  if (data["standardize"]) data["standardize"].read(result.standardize.emplace());
  if (data["prefetch"]) result.prefetch = data["prefetch"].integer(0, most_prefetch);
  data["pin_memory"].read(result.pin_memory);
  if (result.pin_memory && result.prefetch == 0)
    data["pin_memory"].reject("locks the prefetch buffers, so data.prefetch cannot be 0");
  const Field validation = data["validation"];
  if (validation.is(json::Kind::Object))
    result.validation = read_source(validation, model, result.source);
  else
    validation.read(result.held_out,
                    json::Range{0, json::below_one.most, "an object, or a fraction below 1"});
  return result;
}

}  // namespace snug::config
