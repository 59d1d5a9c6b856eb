// The steps of a tokenizer.json that come before and after its model.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer;

import :config;
import :json;
import :regex;
import :rules;

namespace snug::data::bpe {
namespace {

using Steps = std::vector<const Json*>;

constexpr std::size_t most_in_template = 256;  // of its pieces, and of their ids

/// GPT-2's, which ByteLevel implies.
constexpr std::string_view word_pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
/// Digits follows Rust's tables, which have the numbers of Unicode 17 too.
constexpr std::string_view digit_pattern = R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])";

Split gpt2_words() { return {Regex(translate_pattern(word_pattern))}; }

const std::string& type_of(const Json& step) { return step.at("type").string(); }

/// With each Sequence replaced by the steps that it lists under `members`.
Steps flatten(const Json& step, std::string_view members) {
  if (step.is_null()) return {};
  if (type_of(step) != "Sequence") return {&step};
  Steps steps;
  for (const Json& member : step.at(members).list())
    for (const Json* inner : flatten(member, members)) steps.push_back(inner);
  return steps;
}

[[noreturn]] void refuse(std::string_view role, const Json& step) {
  throw InputError(std::format("the {} {} is not supported", role, type_of(step)));
}

Split read_split(const Json& step) try {
  static constexpr std::array<std::string_view, 5> behaviors{
      "Isolated", "Removed", "Contiguous", "MergedWithPrevious", "MergedWithNext"};
  const std::string_view name = step.at("behavior").string();
  const auto* const behavior = std::ranges::find(behaviors, name);
  if (behavior == behaviors.end())
    throw InputError(std::format("the behavior {} is not supported", name));
  const Json& pattern = step.at("pattern");
  return {Regex(pattern["String"].is_null() ? translate_pattern(pattern.at("Regex").string())
                                            : literal_pattern(pattern["String"].string())),
          static_cast<Behavior>(behavior - behaviors.begin()), step["invert"].flag()};
} catch (const InputError& error) {
  throw InputError(std::format("the pre-tokenizer Split: {}", error.what()));
}

void read_pre_tokenizers(const Steps& steps, Rules& rules) {
  if (steps.size() > 64) throw InputError("more than 64 pre-tokenizers are not supported");
  bool byte_level = false;
  for (const Json* step : steps) {
    const std::string& type = type_of(*step);
    if (byte_level)
      throw InputError(std::format("the pre-tokenizer {} after ByteLevel is not supported", type));
    if (type == "Split") {
      rules.splits.push_back(read_split(*step));
    } else if (type == "Digits") {
      const bool apart = step->at("individual_digits").flag();
      rules.splits.push_back(
          {Regex(digit_pattern), apart ? Behavior::Isolated : Behavior::Contiguous});
    } else if (type == "ByteLevel") {
      byte_level = true;
      rules.add_prefix_space = step->at("add_prefix_space").flag();
      if ((*step)["use_regex"].flag(true)) rules.words = gpt2_words();
    } else {
      refuse("pre-tokenizer", *step);
    }
  }
  if (!byte_level)
    throw InputError("it has no ByteLevel pre-tokenizer; only byte-level BPE is supported");
}

void read_template(const Json& step, Rules& rules) {
  const auto check_size = [](std::size_t size) {
    if (size > most_in_template)
      throw InputError(
          std::format("TemplateProcessing adds more than {} tokens", most_in_template));
  };
  std::string texts;
  check_size(step.at("single").list().size());
  for (const Json& piece : step.at("single").list()) {
    if (!piece["Sequence"].is_null()) {
      texts += piece["Sequence"].at("id").string();
      continue;
    }
    const std::string& name = piece.at("SpecialToken").at("id").string();
    for (const Json& id : step.at("special_tokens").at(name).at("ids").list()) {
      (texts.empty() ? rules.leading : rules.trailing).push_back(id.id());
      rules.size = std::max<Index>(rules.size, id.id() + 1);
    }
    check_size(rules.leading.size() + rules.trailing.size());
  }
  if (texts != "A") throw InputError(R"(TemplateProcessing's "single" must hold $A once)");
}

void read_post_processors(const Steps& steps, Rules& rules) {
  bool has_template = false;
  for (const Json* step : steps) {
    if (type_of(*step) == "ByteLevel") continue;  // it changes offsets only
    if (type_of(*step) != "TemplateProcessing") refuse("post-processor", *step);
    if (has_template) refuse("second post-processor", *step);
    has_template = true;
    read_template(*step, rules);
  }
}

}  // namespace

// Truncation and padding are what the last call before saving left there. Transformers sets them
// anew for each call, so they are not read.
void read_steps(const Json& root, const Config& config, Rules& rules) {
  if (config.is_gpt2) {
    rules.add_prefix_space = config.add_prefix_space;
    rules.words = gpt2_words();
  } else {
    for (const Json* step : flatten(root["normalizer"], "normalizers")) refuse("normalizer", *step);
    read_pre_tokenizers(flatten(root["pre_tokenizer"], "pretokenizers"), rules);
  }
  read_post_processors(flatten(root["post_processor"], "processors"), rules);
}

}  // namespace snug::data::bpe
