// What a tokenizer.json says, in the order in which it applies to a text.
module;
#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

module snug.tokenizer:rules;

import snug.os;
import snug.tokenizer;
import :config;
import :json;
import :steps;
import :vocabulary;

namespace snug::data::tokenization {

/// Added tokens that one search looks for.
struct AddedTokens {
  std::vector<AddedToken> tokens;  ///< by content, which is as it appears in the searched text
  std::array<bool, 256> starts{};  ///< whether any starts with a byte
  bool any_lstrip = false;
};

struct WordPiece {
  std::string prefix = "##";    ///< of the tokens that go on with a word
  Index most_characters = 100;  ///< a longer word is unknown
  Token unknown = 0;
};

struct Rules {
  AddedTokens raw_added;  ///< those that are not `normalized`
  Steps steps;
  AddedTokens normalized_added;
  std::vector<AddedToken> added;  ///< all, by id, as the files spell them

  Vocabulary vocabulary;
  std::optional<WordPiece> word_piece;  ///< or else the model is the BPE below

  Merges merges;
  bool ignore_merges = false;  ///< for a word that is a token
  /// The token of each byte that is a character of the model: any if it is byte-level, else ASCII.
  std::array<std::optional<Token>, 256> bytes;
  std::array<std::optional<Token>, 256> fallback;  ///< "<0x00>" and so on, with byte_fallback
  std::optional<std::string> unk_token;
  bool fuse_unk = false;
  std::optional<Adjacency> adjacency;  ///< if words may be cut

  Layout single;
  Layout pair;
  bool truncates_left = false;
  std::vector<Token> leading;  ///< of `single`, as is the next
  std::vector<Token> trailing;
  std::optional<Token> eos;
  std::vector<Token> spaces;  ///< the ids that are all white space, in order
  Index size = 0;

  std::optional<Token> find_character(std::string_view character) const {
    return character.size() == 1 ? bytes[static_cast<unsigned char>(character[0])]
                                 : vocabulary.find(character);
  }
  bool falls_back(std::string_view character) const;
  const AddedToken* find_added(Token id) const;
};

// Both throw an InputError that names the file.
Rules read_rules(const File& file, const Config& config);
/// From BERT's vocab.txt, which has a token on each line.
Rules read_listed_rules(const File& file, const Config& config);

/// The steps that Transformers takes: the file's, or those of the tokenizer's class.
Steps steps_of(const Json& root, const Config& config);
/// Puts the pattern that Mistral meant in place of the first Split.
void fix_mistral_regex(Steps& steps);
/// Comes after the steps and the vocabulary.
void read_added_tokens(const Json& list, const Config& config, Rules& rules);
/// Of one text or two, without a post-processor.
Layout bare_layout(int texts);
/// Comes after the added tokens.
void read_post_processor(const Json& processor, const Config& config, Rules& rules);

}  // namespace snug::data::tokenization
