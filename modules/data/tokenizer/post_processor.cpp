// The ids that a tokenizer.json puts around each text.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <string>
#include <vector>

module snug.tokenizer;

import :json;
import :rules;
import :steps;

namespace snug::data::tokenization {
namespace {

constexpr std::size_t most_in_template = 256;  // of its pieces, and of their ids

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

}  // namespace

void read_post_processor(const Json& processor, Rules& rules) {
  bool has_template = false;
  for (const Json* step : flatten(processor, "processors")) {
    if (type_of(*step) == "ByteLevel") continue;  // it changes offsets only
    if (type_of(*step) != "TemplateProcessing") refuse("post-processor", *step);
    if (has_template) refuse("second post-processor", *step);
    has_template = true;
    read_template(*step, rules);
  }
}

}  // namespace snug::data::tokenization
