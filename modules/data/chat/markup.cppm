// What a template writes around messages, learnt from a sample conversation.
module;
#include <optional>
#include <string>
#include <string_view>

module snug.chat:markup;

import :layout;
import snug.chat;

namespace snug::data::chat {

/// All are empty if the template takes no sample.
struct Markup {
  Layout::Method method = Layout::Method::Loops;
  std::string start;               ///< all before the first question
  std::string before_question;     ///< from the end of the turn before
  std::string after_question;      ///< to the end of the generation prompt
  std::string header;              ///< what a turn has of the generation prompt
  std::string after_answer;        ///< to the end of its turn
  std::string after_final_answer;  ///< the same, at the end of the conversation
};

Markup markup_of(const Renderer& renderer);

/// What follows an answer in its turn.
struct Ending {
  std::string_view closer;   ///< the end token's text; without such a token, whatever ends the turn
  std::string_view trailer;  ///< after the closer, and so not the model's to write
  std::optional<Token> token;
};

struct Endings {
  Endings(const Markup& markup, const Tokenizer& tokenizer);

  Ending inner;
  Ending final;
};

/// Whether the tokenizer or the model says that a text ends with it.
bool ends_text(Token token, const Tokenizer& tokenizer);
/// An added token that is not white space.
bool is_marker(Token token, const Tokenizer& tokenizer);

std::optional<Token> end_of_turn(const Markup& markup, const Tokenizer& tokenizer);
bool has_markup(std::string_view text, const Markup& markup, const Tokenizer& tokenizer);

}  // namespace snug::data::chat
