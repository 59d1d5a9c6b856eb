// What a tokenizer.json says, in the order in which it applies to a text.
module;
#include <array>
#include <optional>
#include <string>
#include <vector>

module snug.tokenizer:rules;

import snug.os;
import snug.tokenizer;
import :config;
import :json;
import :regex;
import :vocabulary;

namespace snug::data::bpe {

/// What becomes of a delimiter.
enum class Behavior { Isolated, Removed, Contiguous, MergedWithPrevious, MergedWithNext };

struct Split {
  Regex regex;
  Behavior behavior = Behavior::Isolated;
  bool invert = false;  ///< the delimiters are what lies between the matches
};

struct Rules {
  /// Those that are not `normalized`, then those that are; each by content.
  std::array<std::vector<AddedToken>, 2> added;
  std::vector<Split> splits;
  bool add_prefix_space = false;
  std::optional<Split> words;  ///< ByteLevel's own

  Vocabulary vocabulary;
  Merges merges;
  bool ignore_merges = false;  ///< for a word that is a token
  std::array<std::optional<Token>, 256> bytes;
  std::optional<std::string> unk_token;
  bool fuse_unk = false;

  std::vector<Token> leading;
  std::vector<Token> trailing;
  std::optional<Token> eos;
  std::vector<Token> spaces;  ///< the ids that are all white space, in order
  Index size = 0;
};

/// Throws an InputError that names the file.
Rules read_rules(const File& file, const Config& config);

/// Reads the steps around the model, and refuses any that is not implemented.
void read_steps(const Json& root, const Config& config, Rules& rules);

}  // namespace snug::data::bpe
