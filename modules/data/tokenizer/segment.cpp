// A SentencePiece model takes a whole text as one word. Cutting it wherever no merge could reach
// across gives the same ids in bounded memory.
module;
#include <cstddef>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

module snug.tokenizer;

import :characters;
import :rules;
import :stages;
import :vocabulary;

namespace snug::data::tokenization {
namespace {

class Segmenter final : public Stage {
 public:
  Segmenter(const Rules& rules, StagePtr next) : rules_(rules), next_(std::move(next)) {}

  void write(std::string_view text, bool last) override {
    std::size_t done = 0;
    for (std::size_t at = 0; at < text.size();) {
      const std::string_view character = first_character(text.substr(at));
      if (starts_word(character)) {
        next_->write(text.substr(done, at - done), true);
        done = at;
      }
      at += character.size();
    }
    next_->write(text.substr(done), last);
    if (!last) return;
    before_.reset();
    unknown_ = false;
  }

 private:
  /// Follows the tokens that the merging stage makes of the characters.
  bool starts_word(std::string_view character) {
    const Adjacency& adjacency = *rules_.adjacency;
    if (rules_.find_character(character)) {
      const char32_t code = code_of(character);
      const bool joins =
          before_ ? adjacency.may_join(*before_, code) : adjacency.may_join_fallbacks();
      before_ = code;
      unknown_ = false;
      return !joins;
    }
    if (rules_.falls_back(character)) {
      before_.reset();
      return !unknown_ && !adjacency.may_join_fallbacks();
    }
    if (rules_.unk_token) {
      before_.reset();
      unknown_ = true;
    }
    return false;
  }

  const Rules& rules_;
  StagePtr next_;
  std::optional<char32_t> before_;  ///< the last token, if it is a character's own
  bool unknown_ = false;            ///< an unk_token is open
};

}  // namespace

StagePtr segmenting(const Rules& rules, StagePtr next) {
  return std::make_unique<Segmenter>(rules, std::move(next));
}

}  // namespace snug::data::tokenization
