// A model's chat template, applied as Transformers applies it.
module;
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

export module snug.chat;

export import snug.jinja;
export import snug.tokenizer;

namespace snug::data::chat {
struct Templates;
}  // namespace snug::data::chat

export namespace snug::data {

struct Conversation {
  jinja::List messages;     ///< dicts with a role, a content and whatever else the template reads
  jinja::Dict variables;    ///< tools, documents, enable_thinking...
  std::size_t context = 0;  ///< this many leading messages are never trained

  void add(std::string role, std::string content);
};

/// A user's turn in Alpaca's layout, which a model without a template gets.
inline constexpr std::string_view alpaca_opening = "### Instruction:\n";
std::string alpaca_turn(std::string_view instruction);

struct ChatTokens {
  std::vector<Token> ids;
  std::vector<bool> trained;  ///< one for each id
};

/// Copies share their tree, and any number of threads may use one. An InputError names the file.
class ChatTemplate {
 public:
  /// The most that one call adds to its conversation and to the tokenizer's own memory: a render
  /// beside three texts, or the ids of a text twice over.
  static constexpr Bytes most_memory = jinja::limits::memory + 4 * jinja::limits::text;

  /// Whether `of` finds one. It parses no template.
  static bool exists(const std::filesystem::path& folder);
  /// None if the folder has no template. As in Transformers, a faulty template is an error only
  /// when it is used.
  static std::optional<ChatTemplate> of(const std::filesystem::path& folder);

  std::string render(const Conversation& conversation, bool add_generation_prompt) const;
  /// The ids of the rendering, for training. The assistant's turns are trained, each from the end
  /// of its generation prompt to its end token.
  ChatTokens encode(const Conversation& conversation, const Tokenizer& tokenizer) const;
  /// The ids of the rendering with its generation prompt.
  std::vector<Token> prompt(const Conversation& conversation, const Tokenizer& tokenizer) const;

  /// The added token that closes an assistant's turn, or else that opens the turn after it.
  std::optional<Token> end_of_turn(const Tokenizer& tokenizer) const;
  /// Whether the text already has this template's markup. To mention a token is not enough.
  bool is_rendered(std::string_view text, const Tokenizer& tokenizer) const;

  /// Whether the template calls strftime_now, so that a rendering depends on `time`.
  bool reads_time() const;
  /// The local time at which this process first read a template. It does not advance.
  std::chrono::local_seconds time() const { return time_; }
  /// A copy that renders as at another time, such as that at which a run began.
  ChatTemplate at(std::chrono::local_seconds time) const { return {templates_, time}; }

 private:
  ChatTemplate(std::shared_ptr<const chat::Templates> templates, std::chrono::local_seconds time)
      : templates_(std::move(templates)), time_(time) {}

  std::shared_ptr<const chat::Templates> templates_;
  std::chrono::local_seconds time_;
};

}  // namespace snug::data
