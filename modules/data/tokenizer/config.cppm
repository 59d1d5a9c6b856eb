// What the files beside a tokenizer.json add to it, as Transformers 5 reads them.
module;
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

module snug.tokenizer:config;

import snug.tokenizer;
import :json;

namespace snug::data::bpe {

struct AddedToken {
  std::string content;
  Token id = 0;
  bool single_word = false;
  bool lstrip = false;
  bool rstrip = false;
  bool normalized = false;
};

/// From its content, or from an object with that and its flags. The id is left to the caller.
AddedToken read_added_token(const Json& token, bool special);

struct Config {
  /// The class GPT2Tokenizer takes only the vocabulary, the merges and the post-processor from
  /// tokenizer.json, and has GPT-2's other steps.
  bool is_gpt2 = false;
  bool add_prefix_space = false;  ///< which only that class reads

  bool lists_all_added = false;       ///< there is an added_tokens_decoder
  NamedTexts named;                   ///< the special tokens that have names
  std::map<Token, AddedToken> added;  ///< by the ids that the file states
  std::vector<AddedToken> special;    ///< in the order in which any that are new get their ids
  std::optional<std::string> eos_token;
};

/// Throws an InputError that names the file.
Config read_config(const std::filesystem::path& folder);

}  // namespace snug::data::bpe
