module;
#include <chrono>
#include <optional>
#include <string>
#include <vector>

module snug.chat:templates;

import :layout;
import :markup;
import snug.chat;

namespace snug::data::chat {

/// A template of a folder, or why it cannot be used.
struct Prepared {
  std::string name;  ///< for messages
  std::optional<jinja::Template> source;
  std::string fault;
  Markup markup;
};

struct Templates {
  /// The one for this conversation. Throws InputError if that is faulty.
  const Prepared& choose(const Conversation& conversation) const;
  /// The conversation's own variables come last, and so override the others.
  Renderer renderer(const Prepared& chosen, const Conversation& conversation,
                    std::chrono::local_seconds time) const;

  jinja::Dict special_tokens;
  Prepared standard;
  std::optional<Prepared> tool_use;
};

ChatTokens encode(const Renderer& renderer, const Markup& markup, const Conversation& conversation,
                  const Tokenizer& tokenizer);

}  // namespace snug::data::chat
