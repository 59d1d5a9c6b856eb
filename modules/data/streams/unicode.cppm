module;
#include <string>
#include <string_view>

export module snug.streams:unicode;

export namespace snug::data {

/// All of `text` before the first character that is not UTF-8, or is cut short.
std::string_view valid_utf8_start(std::string_view text);

/// The characters of that part.
std::u32string code_points(std::string_view text);
void append_utf8(std::string& text, char32_t code);

/// Valid UTF-8 in NFC, where a letter and its accent are one character if they can be.
std::string composed(std::string_view text);

/// The lower-case letter of ordinary width.
char32_t folded(char32_t code);

}  // namespace snug::data
