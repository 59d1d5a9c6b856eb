// Where each of the assistant's turns lies in a rendered conversation.
module;
#include <array>
#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.chat:layout;

import snug.chat;

namespace snug::data::chat {

inline constexpr std::size_t npos = std::string_view::npos;
inline constexpr std::string_view white_space = " \t\n\r";

std::string_view trimmed(std::string_view text);
std::size_t common_prefix(std::string_view a, std::string_view b);

/// A template with all of its input but the messages.
struct Renderer {
  jinja::Rendering render(std::span<const jinja::Value> messages, bool add_generation_prompt) const;

  jinja::Template source;
  jinja::Dict variables;
  std::chrono::local_seconds time;
};

struct Range {
  std::size_t begin = 0;
  std::size_t end = 0;
};

/// All that the template wrote for a message, with its header and what follows its end token.
struct Turn : Range {
  std::vector<Range> gaps;  ///< what it wrote there for other messages, such as a tool's results
};

class Layout {
 public:
  /// A turn is what the template's loop writes while it is at that message. For a template that
  /// does not write so, it is what the message adds to the rendering of those before it.
  enum class Method { Loops, Prefixes };

  Layout(const Renderer& renderer, const jinja::List& messages, Method method);

  const std::string& text() const { return whole_.text; }
  /// Empty if the template leaves the message out. Throws InputError if it cannot be told.
  Turn turn_of(std::size_t message);
  /// What the generation prompt adds to the messages before that one. Empty if the template does
  /// not take them alone.
  std::string_view prompt_before(std::size_t message);

 private:
  Turn turn_from_prefixes(std::size_t message);
  std::string render_first(std::size_t count, bool add_generation_prompt);
  std::string find_prompt_before(std::size_t message) const;

  const Renderer& renderer_;
  jinja::List messages_;
  jinja::Rendering whole_;
  std::vector<std::size_t> longest_;  ///< each message's longest span, or npos
  /// A prompt depends on the role before it, and is found once for each.
  std::array<std::optional<std::string>, 4> prompts_;
  Bytes prefix_bytes_ = 0;
};

/// Where the generation prompt ends in a turn, or the turn's start if it has none of it. A turn may
/// have only a part: Qwen's earlier turns lack the think block.
std::size_t end_of_prompt(std::string_view text, const Range& turn, std::string_view prompt);

}  // namespace snug::data::chat
