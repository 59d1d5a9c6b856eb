// The characters of valid UTF-8, as `tokenizers` classes and maps them.
module;
#include <string>
#include <string_view>

module snug.tokenizer:characters;

namespace snug::data::tokenization {

inline bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }

// Both are empty for an empty text.
std::string_view first_character(std::string_view text);
std::string_view last_character(std::string_view text);
/// Of the first character.
char32_t code_of(std::string_view text);

// Spaces are what Unicode calls White_Space.
bool is_space(char32_t code);
std::string_view without_first_spaces(std::string_view text);
std::string_view without_last_spaces(std::string_view text);

/// Whether it combines with the character before it, as an accent does.
bool is_mark(char32_t code);
/// The marks that BERT strips. They take no room of their own, unlike most vowel signs.
bool is_nonspacing_mark(char32_t code);
/// As BERT has it, which includes all of ASCII's symbols.
bool is_punctuation(char32_t code);
/// The ideographs that BERT makes words of their own.
bool is_chinese(char32_t code);
void append_lowercase(std::string& text, char32_t code);

struct NormalForm {
  bool composed = false;       ///< NFC or NFKC
  bool compatibility = false;  ///< NFKC or NFKD
};

/// Whether the text before this character and the text from it on can be normalized apart.
bool starts_segment(char32_t code, NormalForm form);
/// The `segment` goes from one such character to the next.
void append_normalized(std::string& text, std::string_view segment, NormalForm form);

}  // namespace snug::data::tokenization
