module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :record;
import :tree;

namespace snug::data {
namespace {

constexpr std::size_t most_names = 12;

Keeps keeps_of(Key key) {
  if (key >= Key::Prompt) return Keeps::Tree;
  return key < Key::Chosen ? Keeps::Text : Keeps::Kind;
}

}  // namespace

std::optional<Key> key_named(std::string_view name) {
  const auto* const found = std::ranges::find(key_names, name);
  if (found == key_names.end()) return std::nullopt;
  return static_cast<Key>(found - key_names.begin());
}

std::string name_of(Key key) {
  return std::format(R"("{}")", key_names.at(static_cast<std::size_t>(key)));
}

std::string_view name_of(RowForm form) {
  constexpr std::array names{"text", "prompt/completion", "messages", "ShareGPT", "Alpaca"};
  return names.at(static_cast<std::size_t>(form));
}

void require_conversation_size(Bytes bytes) {
  if (bytes > largest_conversation)
    throw InputError(
        std::format("the conversation is larger than the limit of {}; shorten it or split it",
                    format_bytes(largest_conversation)));
}

void Record::clear() {
  cells_ = {};
  names_.clear();
  bytes = 0;
}

Cell* Record::open(std::string_view name) {
  if (names_.size() <= most_names) names_.emplace_back(name);
  const std::optional<Key> key = key_named(name);
  if (!key) return nullptr;
  Cell& opened = cells_.at(static_cast<std::size_t>(*key));
  if (std::exchange(opened.is_named, true)) throw InputError(name_of(*key) + " appears twice");
  opened.keeps = keeps_of(*key);
  return &opened;
}

std::string Record::key_of_column(std::string_view name) const {
  std::string key;
  for (const char32_t letter : code_points(name)) append_utf8(key, folded(letter));
  return key;
}

bool Record::has(Key key) const {
  const Cell& found = cell(key);
  return found.kind != JsonKind::Null && (!found.may_be_json || text(key).size() > 0);
}

std::vector<RowForm> Record::forms(bool counts_empty) const {
  const auto gives = [&](Key key) {
    return counts_empty ? cell(key).kind != JsonKind::Null : has(key);
  };
  std::vector<RowForm> found;
  if (gives(Key::Prompt) && gives(Key::Completion)) found.push_back(RowForm::Completion);
  if (has(Key::Messages)) found.push_back(RowForm::Messages);
  if (has(Key::Conversations)) found.push_back(RowForm::ShareGpt);
  if (gives(Key::Instruction) && gives(Key::Output)) found.push_back(RowForm::Alpaca);
  // Beside the last three, data sets carry a text that only repeats them in some model's layout.
  if (gives(Key::Text) && (found.empty() || found[0] == RowForm::Completion))
    found.push_back(RowForm::Text);
  return found;
}

RowForm Record::form() const {
  if (has(Key::Chosen) || has(Key::Rejected))
    throw InputError(std::format(
        R"(the row has {}, so it is preference data, which Snug does not train on; to learn the )"
        R"(chosen answers, make each a "completion", and remove "chosen" and "rejected")",
        has(Key::Chosen) == has(Key::Rejected)
            ? R"("chosen" and "rejected")"
            : name_of(has(Key::Chosen) ? Key::Chosen : Key::Rejected)));
  if (has(Key::Label))
    throw InputError(
        R"(the row has a "label", so it is data for a classifier or for preferences, and not for a )"
        R"(language model; set model.task to "classify", or remove that key to learn the text)");

  std::vector<RowForm> found = forms(/*counts_empty=*/false);
  if (found.empty()) found = forms(/*counts_empty=*/true);
  if (found.empty() && has(Key::Anchor) && has(Key::Positive))
    throw InputError(
        R"(the row has an "anchor" and a "positive", so it is data for an embedding model, and )"
        R"(not for a language model; set model.task to "embed")");
  if (found.empty())
    throw InputError(std::format(
        R"(the row needs "text", or both "prompt" and "completion", or "messages", or ShareGPT's )"
        R"("conversations", or Alpaca's "instruction" and "output", but it has {})",
        listed_keys()));
  if (found.back() == RowForm::Text && (has(Key::Prompt) || has(Key::Completion)) && has(Key::Text))
    throw InputError(std::format(R"(the row has both "text" and {}; keep one kind)",
                                 name_of(has(Key::Prompt) ? Key::Prompt : Key::Completion)));
  if (found.size() > 1 && found[1] != RowForm::Text)
    throw InputError(std::format("the row fits two forms, {} and {}; remove the keys of one",
                                 name_of(found[0]), name_of(found[1])));
  // A blank cell is nearly always an answer that is missing.
  if (const Key answer = found[0] == RowForm::Alpaca ? Key::Output : Key::Completion;
      (found[0] == RowForm::Alpaca || found[0] == RowForm::Completion) && !has(answer))
    throw InputError(
        std::format("the row's {} is empty; fill it in, or remove the row", name_of(answer)));
  return found[0];
}

std::string Record::listed_keys() const {
  std::string list;
  for (const std::string& name : std::span(names_).first(std::min(names_.size(), most_names))) {
    const std::optional<Key> key = key_named(name);
    list += std::format(R"({}"{}"{})", list.empty() ? "" : ", ", name,
                        key && !has(*key) ? " with no value" : "");
  }
  return list.empty() ? "no keys" : list + (names_.size() > most_names ? " and more" : "");
}

LongText Record::text(Key key) const {
  const Cell& found = cell(key);
  if (found.kind != JsonKind::String && found.kind != JsonKind::Null)
    throw InputError(std::format("{} must be a string, not {}", name_of(key), name_of(found.kind)));
  return found.whole();
}

jinja::Value Record::tree(Key key) {
  require_conversation_size(bytes);
  Cell& found = cells_.at(static_cast<std::size_t>(key));
  if (!found.tree.is_undefined()) return found.tree;
  if (found.kind != JsonKind::String && found.kind != JsonKind::Null)
    throw InputError(std::format("{} cannot be {}", name_of(key), name_of(found.kind)));
  const LongText spelt = text(key);
  if (spelt.size() == 0) return {};
  require_conversation_size(spelt.size());
  found.tree =
      in_context(name_of(key), [&] { return parse_tree(spelt.first(spelt.size()), bytes); });
  require_conversation_size(bytes);
  return found.tree;
}

bool Record::has_messages(Key key) {
  const Cell& found = cell(key);
  if (!found.may_be_json) return found.kind == JsonKind::Array;
  // An answer may well be JSON itself, so only a first member that messages have counts.
  std::string start = text(key).first(64);
  std::erase_if(start, [](char letter) {
    return std::string_view(" \t\n\"'").find(letter) != std::string_view::npos;
  });
  const auto opens = [&](const char* member) { return start.starts_with(member); };
  if (std::ranges::none_of(std::array{"[{role:", "[{content:"}, opens)) return false;
  const jinja::Value messages = tree(key);
  return messages.list()[0]["role"].is_string() && !messages.list()[0]["content"].is_undefined();
}

std::optional<RowForm> first_form(const std::filesystem::path& path, const RowSyntax& syntax,
                                  const EncodingName& encoding) {
  Record record;
  std::optional<RowForm> form;
  read_first_row(path, syntax, encoding, record, [&] { form = record.form(); });
  return form;
}

}  // namespace snug::data
