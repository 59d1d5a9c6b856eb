// The normalizers and pre-tokenizers of a tokenizer.json.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tokenizer;

import :characters;
import :json;
import :regex;
import :steps;

namespace snug::data::tokenization {
namespace {

constexpr std::size_t most_steps = 64;  // of each kind
constexpr std::size_t longest_content = 256;

/// GPT-2's, which ByteLevel implies.
constexpr std::string_view word_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// Digits follows Rust's tables, which have the numbers of Unicode 17 too.
constexpr std::string_view digit_pattern = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

/// What BERT's clean_text removes: U+FFFD, and Unicode 8's control, format and private characters.
constexpr std::string_view control_pattern =
    R"([\x00-\x08\x0B\x0C\x0E-\x1F\x7F-\x9F\xAD\x{600}-\x{605}\x{61C}\x{6DD}\x{70F}\x{180E})"
    R"(\x{200B}-\x{200F}\x{202A}-\x{202E}\x{2060}-\x{2064}\x{2066}-\x{206F}\x{FEFF})"
    R"(\x{FFF9}-\x{FFFB}\x{FFFD}\x{110BD}\x{1BCA0}-\x{1BCA3}\x{1D173}-\x{1D17A}\x{E0001})"
    R"(\x{E0020}-\x{E007F}\p{Co}])";
constexpr std::string_view other_space_pattern = R"([^\S ])";

/// The enumerator at the place of the value's name.
template <class Enum, std::size_t Count>
Enum read_choice(const Json& value, const std::array<std::string_view, Count>& names) {
  const auto* const found = std::ranges::find(names, std::string_view(value.string()));
  if (found == names.end())
    throw InputError(std::format("the {} {} is not supported", value.key, value.text));
  return static_cast<Enum>(found - names.begin());
}

const std::string& read_content(const Json& value) {
  if (value.string().size() > longest_content)
    throw InputError(std::format(R"("{}" is longer than {} bytes)", value.key, longest_content));
  return value.text;
}

Regex read_pattern(const Json& pattern) {
  return Regex(pattern["String"].is_null() ? translate_pattern(pattern.at("Regex").string())
                                           : literal_pattern(pattern["String"].string()));
}

Split read_split(const Json& step) try {
  static constexpr std::array<std::string_view, 5> behaviors{
      "Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"};
  return {read_pattern(step.at("pattern")), read_choice<Behavior>(step.at("behavior"), behaviors),
          step["invert"].flag()};
} catch (const InputError& error) {
  throw InputError(std::format("the pre-tokenizer Split: {}", error.what()));
}

Step read_normalizer(const Json& step) {
  const std::string& type = type_of(step);
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return NormalForm{.composed = type.ends_with('C'), .compatibility = type.starts_with("NFK")};
  if (type == "Lowercase") return Lowercase();
  if (type == "StripAccents") return StripAccents();
  if (type == "Strip") return Strip{step.at("strip_left").flag(), step.at("strip_right").flag()};
  if (type == "Prepend") return Prepend{read_content(step.at("prepend"))};
  if (type == "Replace") return read_replace(step);
  refuse("normalizer", step);
}

BertNormalizer read_bert_normalizer(const Json& step) {
  return {step.at("clean_text").flag(), step.at("handle_chinese_chars").flag(),
          step["strip_accents"].optional_flag(), step.at("lowercase").flag()};
}

/// `tokenizers` takes every piece that stems from a text's first character for the first, and a
/// normalizer can make several characters of that one.
void check_first_piece(const Steps& steps, PrependScheme scheme) {
  if (scheme == PrependScheme::First && !steps.normalizers.empty() && !steps.pre_tokenizers.empty())
    throw InputError(R"(Metaspace's prepend_scheme "first" after both a normalizer and another )"
                     "pre-tokenizer is not supported");
}

void read_pre_tokenizer(const Json& step, Steps& steps) {
  const std::string& type = type_of(step);
  if (steps.byte_level)
    throw InputError(std::format("the pre-tokenizer {} after ByteLevel is not supported", type));
  if (type == "Split")
    steps.pre_tokenizers.emplace_back(read_split(step));
  else if (type == "Digits")
    steps.pre_tokenizers.emplace_back(
        Split{Regex(digit_pattern),
              step.at("individual_digits").flag() ? Behavior::Isolated : Behavior::Contiguous});
  else if (type == "BertPreTokenizer")
    steps.pre_tokenizers.emplace_back(SplitWords());
  else if (type == "ByteLevel")
    add_byte_level(steps, step.at("add_prefix_space").flag(), step["use_regex"].flag(true));
  else if (type == "Metaspace")
    add_metaspace(steps, read_character(step.at("replacement")), read_prepend_scheme(step),
                  step["split"].flag(true));
  else
    refuse("pre-tokenizer", step);
}

}  // namespace

Split isolating(std::string_view pattern) { return {Regex(translate_pattern(pattern))}; }

Replace replacing(std::string_view text, std::string content) {
  return {Regex(literal_pattern(text)), std::move(content)};
}

void add_byte_level(Steps& steps, bool add_prefix_space, bool use_regex) {
  steps.byte_level = true;
  if (add_prefix_space)
    steps.pre_tokenizers.emplace_back(
        Prepend{.content = " ", .unless_present = true, .when_following = true});
  if (use_regex) steps.pre_tokenizers.emplace_back(isolating(word_pattern));
}

void add_bert_normalizer(Steps& steps, const BertNormalizer& options) {
  std::vector<Step>& normalizers = steps.normalizers;
  if (options.clean_text) {
    normalizers.emplace_back(Replace{Regex(control_pattern), ""});
    normalizers.emplace_back(Replace{Regex(other_space_pattern), " "});
  }
  if (options.handle_chinese_chars) normalizers.emplace_back(SpaceChinese());
  if (options.strip_accents.value_or(options.lowercase)) {
    normalizers.emplace_back(NormalForm());
    normalizers.emplace_back(StripAccents{.only_nonspacing = true});
  }
  if (options.lowercase) normalizers.emplace_back(Lowercase());
}

void add_metaspace(Steps& steps, const std::string& replacement, PrependScheme scheme, bool split) {
  check_first_piece(steps, scheme);
  steps.pre_tokenizers.emplace_back(replacing(" ", replacement));
  if (scheme != PrependScheme::Never)
    steps.pre_tokenizers.emplace_back(Prepend{.content = replacement,
                                              .unless_present = true,
                                              .first_only = scheme == PrependScheme::First});
  if (split)
    steps.pre_tokenizers.emplace_back(
        Split{Regex(literal_pattern(replacement)), Behavior::MergedWithNext});
}

// Truncation and padding are what the last call before saving left there. Transformers sets them
// anew for each call, so they are not read.
Steps read_steps(const Json& root) {
  Steps steps;
  for (const Json* step : flatten(root["normalizer"], "normalizers")) {
    if (type_of(*step) == "BertNormalizer")
      add_bert_normalizer(steps, read_bert_normalizer(*step));
    else
      steps.normalizers.push_back(read_normalizer(*step));
  }
  for (const Json* step : flatten(root["pre_tokenizer"], "pretokenizers"))
    read_pre_tokenizer(*step, steps);
  steps.decoders = read_decoders(root["decoder"], steps.byte_level);
  return steps;
}

const std::string& type_of(const Json& step) { return step.at("type").string(); }

std::vector<const Json*> flatten(const Json& step, std::string_view members) {
  if (step.is_null()) return {};
  if (type_of(step) != "Sequence") return {&step};
  std::vector<const Json*> steps;
  for (const Json& member : step.at(members).list())
    for (const Json* inner : flatten(member, members)) steps.push_back(inner);
  if (steps.size() > most_steps)
    throw InputError(std::format("more than {} {} are not supported", most_steps, members));
  return steps;
}

void refuse(std::string_view role, const Json& step) {
  throw InputError(std::format("the {} {} is not supported", role, type_of(step)));
}

const std::string& read_character(const Json& value) {
  if (code_points(value.string()).size() != 1)
    throw InputError(std::format(R"("{}" must be one character)", value.key));
  return value.text;
}

Replace read_replace(const Json& step) try {
  return {read_pattern(step.at("pattern")), read_content(step.at("content"))};
} catch (const InputError& error) {
  throw InputError(std::format("the step Replace: {}", error.what()));
}

PrependScheme read_prepend_scheme(const Json& metaspace) {
  static constexpr std::array<std::string_view, 3> schemes{"always", "first", "never"};
  if (!metaspace["add_prefix_space"].flag(true)) return PrependScheme::Never;  // the older key
  const Json& scheme = metaspace["prepend_scheme"];
  return scheme.is_null() ? PrependScheme::Always : read_choice<PrependScheme>(scheme, schemes);
}

}  // namespace snug::data::tokenization
