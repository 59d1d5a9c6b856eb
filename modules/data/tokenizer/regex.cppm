// Regular expressions over valid UTF-8, by PCRE2.
module;
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <string_view>

module snug.tokenizer:regex;

namespace snug::data::tokenization {

/// A fault of the text. The encoder adds its name and the place.
class Unencodable : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A tokenizer.json's patterns are Oniguruma's. This gives PCRE2's for the same matches, and
/// throws InputError for syntax that means something else there, or that looks behind a match.
std::string translate_pattern(std::string_view pattern);
std::string literal_pattern(std::string_view text);

class Regex {
 public:
  /// Throws InputError if the pattern is wrong, or can match the empty text.
  explicit Regex(std::string_view pattern);

 private:
  friend class Matcher;

  std::shared_ptr<void> code_;
  bool native_ = false;  ///< compiled to machine code, where the system allows that
};

struct Match {
  std::size_t first;
  std::size_t end;  ///< `first` if there is no match yet; none can start before it
};

/// One thread's use of a Regex.
class Matcher {
 public:
  explicit Matcher(Regex regex);

  /// The first match. Unless the text is `whole`, only one that no further text could change.
  Match find(std::string_view text, bool whole);
  bool occurs_in(std::string_view text) { return find(text, true).first < text.size(); }

 private:
  Regex regex_;
  std::shared_ptr<void> data_;
};

}  // namespace snug::data::tokenization
