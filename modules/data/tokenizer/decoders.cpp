// The decoders of a tokenizer.json. Text is decoded a token at a time, so a step is refused where
// it would need to see several at once.
module;
#include <cstddef>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

module snug.tokenizer;

import :json;
import :regex;
import :steps;

namespace snug::data::tokenization {
namespace {

bool replaces_one_character(const Json& step) {
  return type_of(step) == "Replace" && code_points(step.at("pattern")["String"].text).size() == 1;
}

/// `joiner` is the last step so far that made one piece of several tokens.
bool can_follow(const Json& step, std::string_view joiner) {
  const std::string& type = type_of(step);
  if (joiner.empty() || type == "Fuse") return true;
  if (joiner == "ByteFallback") return type == "Metaspace" || replaces_one_character(step);
  if (type == "Strip") return step.at("stop").id() == 0;
  return joiner == "Fuse" && replaces_one_character(step);
}

DecoderStep read_decoder(const Json& step, bool is_joined) {
  const std::string& type = type_of(step);
  if (type == "ByteLevel") return FromByteLevel();
  if (type == "ByteFallback") return FromByteFallback();
  if (type == "Replace") return read_replace(step);
  if (type == "WordPiece")
    return FromWordPiece{step.at("prefix").string(), step.at("cleanup").flag()};
  if (type == "Metaspace")
    return FromMetaspace{Regex(literal_pattern(read_character(step.at("replacement")))),
                         read_prepend_scheme(step) != PrependScheme::Never};
  if (type != "Strip") refuse("decoder", step);
  const std::string& content = read_character(step.at("content"));
  const auto left = static_cast<std::size_t>(step.at("start").id());
  if (is_joined) return StripText{content, left};
  return StripToken{content, left, static_cast<std::size_t>(step.at("stop").id())};
}

}  // namespace

std::vector<DecoderStep> read_decoders(const Json& decoder, bool byte_level) {
  if (decoder.is_null()) return {byte_level ? DecoderStep(FromByteLevel()) : JoinWithSpaces()};
  std::vector<DecoderStep> steps;
  std::string_view joiner;
  for (const Json* step : flatten(decoder, "decoders")) {
    const std::string& type = type_of(*step);
    if (!can_follow(*step, joiner))
      throw InputError(std::format("this decoder {} after {} is not supported", type, joiner));
    if (type != "Fuse") steps.push_back(read_decoder(*step, !joiner.empty()));
    if (type == "Fuse" || type == "ByteFallback" || type == "ByteLevel") joiner = type;
  }
  return steps;
}

}  // namespace snug::data::tokenization
