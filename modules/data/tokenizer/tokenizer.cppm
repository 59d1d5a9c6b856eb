module;
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module snug.tokenizer;

export import snug.os;
import snug.streams;

namespace snug::data::tokenization {
struct Rules;
class Decoding;
class Pipeline;
}  // namespace snug::data::tokenization

export namespace snug::data {

using Token = std::int32_t;

/// One place in what the post-processor makes of a text, or of a pair of texts.
struct LayoutItem {
  enum class Kind : std::uint8_t { Special, FirstText, SecondText };

  Kind kind = Kind::Special;
  Token token = 0;  ///< if it is special
  Token type = 0;   ///< what Transformers calls token_type_ids
};
using Layout = std::vector<LayoutItem>;

/// If the folder has a tokenizer only in an older format that is not read, throws an InputError
/// that says how to make its tokenizer.json.
void refuse_unconverted_tokenizer(const std::filesystem::path& folder);

/// Turns text into ids and back. Copies share their tables, and any number of threads may use one.
class Tokenizer {
 public:
  class Encoder;
  class Decoder;

  /// Bytes as tokens: 256 ids, and any bytes are text.
  Tokenizer() = default;
  /// A BPE or a WordPiece from a model folder or its tokenizer.json, as Transformers reads it with
  /// the files beside it. BERT's vocab.txt stands in for an absent tokenizer.json. A file of
  /// another name is read alone. An InputError names the file and the cause.
  explicit Tokenizer(const std::filesystem::path& path);

  bool is_bytes() const { return !rules_; }
  /// One more than the greatest id.
  Index size() const;

  /// What the post-processor puts before and after each text, such as a BOS.
  std::vector<Token> leading() const;
  std::vector<Token> trailing() const;
  Layout single_layout() const;
  Layout pair_layout() const;
  /// Whether the folder says that a text that is too long loses its start, and not its end.
  bool truncates_left() const;

  /// The eos_token that the folder names.
  std::optional<Token> eos_token() const;
  /// The text that stands for an added token.
  std::optional<std::string> added_text(Token token) const;

  /// A copy that knows one more token as the end of a text. The model says which those are.
  Tokenizer with_end_token(Token token) const;
  bool is_end(Token token) const;
  /// Whether the token is all white space, and no end token.
  bool is_space(Token token) const;
  /// What follows a text whose last token, white space apart, is `last`: the trailing ids and then
  /// `end`, each unless the text is ended so already.
  std::vector<Token> closing(std::optional<Token> last, std::optional<Token> end = {}) const;

  /// The text's ids, with the leading and trailing ones unless it has them itself. Throws
  /// InputError for text that is not UTF-8, or that has a word of more than 256 KiB.
  std::vector<Token> encode(std::string_view text) const;
  /// The same for all of a file, in bounded memory.
  void encode(const File& file, const std::function<void(Token)>& take) const;

  /// The pieces of a Decoder, joined. What is not UTF-8 becomes U+FFFD as in Transformers, unless
  /// the tokens are bytes.
  std::string decode(std::span<const Token> tokens, bool continues = false) const;

 private:
  void encode_whole(std::string name, const std::function<void(Encoder&)>& write,
                    const std::function<void(Token)>& take) const;

  std::shared_ptr<const tokenization::Rules> rules_;
  std::vector<Token> ends_;
};

/// Pairs of a name and a text.
using NamedTexts = std::vector<std::pair<std::string, std::string>>;

/// The bos_token, the eos_token and the like of a model folder, which a chat template may read.
NamedTexts special_tokens_of(const std::filesystem::path& folder);
/// The chat templates in its tokenizer_config.json. A lone one is named "default".
NamedTexts stored_chat_templates(const std::filesystem::path& folder);
/// Whether there are any, or they cannot be read.
bool stores_chat_template(const std::filesystem::path& folder);

/// Encodes texts that come in parts, without the leading and trailing ids. The ids do not depend on
/// where a text is cut. It is of no more use once it has thrown.
class Tokenizer::Encoder {
 public:
  /// Messages call the text `name`.
  Encoder(const Tokenizer& tokenizer, std::string name, std::function<void(Token)> take);
  Encoder(const Encoder&) = delete;
  ~Encoder();

  /// Says that the next text goes on from one whose last token was `last`. It then gets no "▁"
  /// before it that it would not get there.
  void follow(Token last);
  void write(std::string_view part);
  /// Gives the ids that were held back. The next part starts a new text.
  void finish();

 private:
  void pass(std::string_view characters, bool last);
  [[noreturn]] void refuse_encoding(Bytes offset) const;

  std::shared_ptr<const tokenization::Rules> rules_;
  std::string name_;
  std::function<void(Token)> take_;
  std::unique_ptr<tokenization::Pipeline> pipeline_;
  std::string pending_;  ///< between calls, the start of a character
  Bytes passed_ = 0;
};

/// Turns ids into text one by one. Special tokens are kept.
class Tokenizer::Decoder {
 public:
  /// If it `continues` a text, no leading space is stripped.
  explicit Decoder(const Tokenizer& tokenizer, bool continues = false);
  Decoder(Decoder&&) noexcept;
  Decoder& operator=(Decoder&&) noexcept;
  ~Decoder();

  /// Raw bytes, which may end inside a character. Empty for an id that no token has.
  std::string next(Token token);

 private:
  std::shared_ptr<const tokenization::Rules> rules_;
  std::unique_ptr<tokenization::Decoding> decoding_;
};

}  // namespace snug::data
