// What the files beside a tokenizer.json add to it, as Transformers 5 reads them.
module;
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer:config;

import snug.tokenizer;
import :json;
import :steps;

namespace snug::data::tokenization {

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

/// A class other than the plain one takes only the vocabulary, the merges and perhaps the
/// post-processor from tokenizer.json, and has its own other steps.
enum class Class { Plain, Gpt2, Qwen2, Llama, Gemma, Bert, Roberta };

struct Config {
  Class kind = Class::Plain;
  std::optional<bool> add_prefix_space;  ///< which only those classes read
  bool legacy = false;                   ///< Llama's
  BertNormalizer bert;
  bool fix_mistral_regex = false;
  bool truncates_left = false;

  bool lists_all_added = false;       ///< there is an added_tokens_decoder
  NamedTexts named;                   ///< the special tokens that have names
  std::map<Token, AddedToken> added;  ///< by the ids that the file states
  std::vector<AddedToken> special;    ///< in the order in which any that are new get their ids
  std::optional<std::string> eos_token;
  std::optional<std::string> unk_token;
  std::optional<std::string> cls_token;
  std::optional<std::string> sep_token;
};

/// What Transformers takes for a folder, given the class that it names, if any, and its model_type.
/// Refuses a class that is not implemented.
Class class_for(const Json& tokenizer_class, std::string_view model_type);

/// Throws InputError, which says that the file is `what` and the class is not.
[[noreturn]] void refuse_for_class(std::string_view what, Class kind);

/// The special tokens that a class has unless the files name others: pairs of a key and a content.
std::vector<std::pair<std::string, std::string>> default_tokens(Class kind);

/// Throws an InputError that names the file.
Config read_config(const std::filesystem::path& folder);

}  // namespace snug::data::tokenization
