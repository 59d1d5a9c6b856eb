// The steps around a tokenizer's model. Normalizers and pre-tokenizers are both made of these.
module;
#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

module snug.tokenizer:steps;

import :characters;
import :json;
import :regex;

namespace snug::data::tokenization {

/// What becomes of a delimiter.
enum class Behavior { Isolated, Removed, Contiguous, MergedWithPrevious, MergedWithNext };

struct Split {
  Regex regex;
  Behavior behavior = Behavior::Isolated;
  bool invert = false;  ///< the delimiters are what lies between the matches
};

struct Replace {
  Regex regex;
  std::string content;
};

/// Puts `content` before each piece.
struct Prepend {
  std::string content;
  bool unless_present = false;
  bool first_only = false;      ///< only before a piece that starts the text
  bool when_following = false;  ///< also where a text goes on from the middle of another's piece
};

struct Strip {
  bool left = false;
  bool right = false;
};

struct Lowercase {};
struct StripAccents {
  bool only_nonspacing = false;
};
/// Puts a space on each side of each ideograph.
struct SpaceChinese {};
/// BERT's pre-tokenizer: it drops spaces, and isolates each punctuation character.
struct SplitWords {};

using Step = std::variant<Split, Replace, Prepend, Strip, NormalForm, Lowercase, StripAccents,
                          SpaceChinese, SplitWords>;

// What only decoders do.
struct FromByteLevel {};
struct FromByteFallback {};
struct FromMetaspace {
  Regex replacement;
  bool prepended = true;  ///< so the first token loses its replacements
};
struct JoinWithSpaces {};
struct FromWordPiece {
  std::string prefix = "##";
  bool cleanup = true;  ///< no space goes before some punctuation and English contractions
};
/// Takes up to so many of a character from the ends of each token.
struct StripToken {
  std::string content;
  std::size_t left = 0;
  std::size_t right = 0;
};
/// The same for the start of the whole text.
struct StripText {
  std::string content;
  std::size_t left = 0;
};

using DecoderStep = std::variant<Replace, FromByteLevel, FromByteFallback, FromMetaspace,
                                 JoinWithSpaces, FromWordPiece, StripToken, StripText>;

struct Steps {
  std::vector<Step> normalizers;
  std::vector<Step> pre_tokenizers;
  bool byte_level = false;  ///< the model's characters stand for bytes
  std::vector<DecoderStep> decoders;
};

enum class PrependScheme { Always, First, Never };

struct BertNormalizer {
  bool clean_text = true;
  bool handle_chinese_chars = true;
  std::optional<bool> strip_accents;  ///< by default as `lowercase`
  bool lowercase = true;
};

Split isolating(std::string_view pattern);
Replace replacing(std::string_view text, std::string content);
void add_byte_level(Steps& steps, bool add_prefix_space, bool use_regex);
void add_bert_normalizer(Steps& steps, const BertNormalizer& options);
void add_metaspace(Steps& steps, const std::string& replacement, PrependScheme scheme, bool split);

/// The steps that a tokenizer.json names. Refuses any that is not implemented.
Steps read_steps(const Json& root);
std::vector<DecoderStep> read_decoders(const Json& decoder, bool byte_level);

// For those who read steps.
const std::string& type_of(const Json& step);
/// With each Sequence replaced by the steps that it lists under `members`.
std::vector<const Json*> flatten(const Json& step, std::string_view members);
[[noreturn]] void refuse(std::string_view role, const Json& step);
const std::string& read_character(const Json& value);
Replace read_replace(const Json& step);
PrependScheme read_prepend_scheme(const Json& metaspace);

}  // namespace snug::data::tokenization
