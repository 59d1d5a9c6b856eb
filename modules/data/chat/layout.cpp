module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.chat;

import :layout;

namespace snug::data::chat {
namespace {

/// Prefixes cost the square of a conversation's length.
constexpr Bytes most_prefix_bytes = 64 * mib;
/// How far before its turn a generation prompt may start.
constexpr std::size_t longest_overlap = 256;
constexpr std::size_t longest_prompt = 65536;

/// How much of the prompt the text starts with. Part of a word or a tag is the answer's own.
std::size_t shared_part(std::string_view prompt, std::string_view text) {
  const std::size_t size = common_prefix(prompt, text);
  return size == prompt.size() ? size : prompt.substr(0, size).find_last_of(" \n>]:") + 1;
}

/// A loop tells messages apart by the identity of their roles, so no two may share one.
jinja::Value with_own_role(const jinja::Value& message) {
  if (!message["role"].is_string()) return message;
  jinja::Pairs members = message.pairs();
  for (auto& [key, value] : members)
    if (key == "role") value = jinja::Value(value.string());
  return jinja::Value(std::move(members));
}

bool says_nothing(const jinja::Value& message) {
  const jinja::Value& content = message["content"];
  return !message["tool_calls"].is_true() &&
         (content.is_string() ? trimmed(content.string()).empty() : !content.is_true());
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(white_space), text.size()));
  return text.substr(0, text.find_last_not_of(white_space) + 1);
}

std::size_t common_prefix(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

jinja::Rendering Renderer::render(std::span<const jinja::Value> messages,
                                  bool add_generation_prompt) const {
  if (messages.empty()) throw InputError("the conversation has no message");
  // A role stays with its message even where a template builds the message anew.
  jinja::List roles;
  for (const jinja::Value& message : messages) roles.push_back(message["role"]);
  jinja::Dict input = variables;
  input.emplace_back("messages", jinja::List(messages.begin(), messages.end()));
  input.emplace_back("add_generation_prompt", add_generation_prompt);
  return source.render(input, time, roles);
}

Layout::Layout(const Renderer& renderer, const jinja::List& messages, Method method)
    : renderer_(renderer), longest_(messages.size(), npos) {
  std::ranges::transform(messages, std::back_inserter(messages_), with_own_role);
  whole_ = renderer.render(messages_, false);
  if (method == Method::Prefixes) return;

  // Other loops, which look for a system prompt or the last question, write only white space.
  std::vector<std::size_t> sizes(messages.size());
  for (std::size_t at = 0; at < whole_.spans.size(); ++at) {
    const auto [message, begin, end] = whole_.spans[at];
    const std::size_t size = trimmed(std::string_view(text()).substr(begin, end - begin)).size();
    if (size < sizes[message] || (size == 0 && !says_nothing(messages[message]))) continue;
    sizes[message] = size;
    longest_[message] = at;
  }
}

Turn Layout::turn_of(std::size_t message) {
  if (longest_[message] == npos) return turn_from_prefixes(message);
  const jinja::Span& span = whole_.spans[longest_[message]];
  Turn turn{{span.begin, span.end}};
  for (std::size_t at = longest_[message] - 1; at != npos && whole_.spans[at].begin >= span.begin;
       --at) {
    const auto [other, begin, end] = whole_.spans[at];
    const bool is_outermost = turn.gaps.empty() || end <= turn.gaps.back().begin;
    if (other != message && longest_[other] == at && is_outermost)
      turn.gaps.push_back({begin, end});
  }
  std::ranges::reverse(turn.gaps);
  return turn;
}

std::string Layout::render_first(std::size_t count, bool add_generation_prompt) {
  if (count == 0) return {};
  std::string part = in_context(
      std::format("to find the turns, it renders the first {} of the messages alone", count), [&] {
        return renderer_.render(std::span(messages_).first(count), add_generation_prompt).text;
      });
  prefix_bytes_ += std::ssize(part) + 64 * static_cast<Bytes>(count);
  if (prefix_bytes_ > most_prefix_bytes)
    throw InputError("the conversation has too many turns to find them with this template");
  return part;
}

Turn Layout::turn_from_prefixes(std::size_t message) {
  const std::string before = render_first(message, false);
  const std::string with = render_first(message + 1, false);
  if (with == before) return {};
  const std::size_t begin = common_prefix(before, render_first(message, true));

  // A template may end the whole conversation with an eos, which a longer one lacks here.
  std::string_view kept = with;
  for (const auto& [name, eos] : renderer_.variables)
    if (name == "eos_token" && eos.is_string() && !text().starts_with(kept) &&
        kept.ends_with(eos.string()))
      kept.remove_suffix(eos.string().size());
  if (!text().starts_with(kept) || common_prefix(before, kept) < begin)
    throw InputError(std::format(
        "it cannot be told which text is that of message {}, since the template neither writes "
        "each message in turn nor leaves the earlier ones as they were",
        message + 1));
  return {{begin, kept.size()}};
}

std::string_view Layout::prompt_before(std::size_t message) {
  constexpr std::array<std::string_view, 3> roles{"user", "assistant", "system"};
  if (message == 0) return {};
  const jinja::Value& role = messages_[message - 1]["role"];
  const std::string_view name = role.is_string() ? std::string_view(role.string()) : "";
  auto& prompt = prompts_.at(std::ranges::find(roles, name) - roles.begin());
  if (!prompt) prompt = find_prompt_before(message);
  return *prompt;
}

std::string Layout::find_prompt_before(std::size_t message) const try {
  const auto earlier = std::span(messages_).first(message);
  const std::string without = renderer_.render(earlier, false).text;
  const jinja::Rendering with = renderer_.render(earlier, true);
  std::size_t begin = common_prefix(without, with.text);
  // Some templates always write the prompt, and Phi-3's eos in its place starts with its letters.
  if (!with.spans.empty() && with.spans.back().watched == message - 1)
    begin = std::min(begin, with.spans.back().end);
  return with.text.substr(begin, longest_prompt);
} catch (const InputError&) {
  return {};
}

std::size_t end_of_prompt(std::string_view text, const Range& turn, std::string_view prompt) {
  text = text.substr(0, turn.end);
  std::size_t end = turn.begin;
  // The prompt may begin with what closes the turn before.
  for (std::size_t back = 0; back <= std::min({prompt.size(), turn.begin, longest_overlap}); ++back)
    if (const std::string_view rest = text.substr(turn.begin - back);
        rest.starts_with(prompt.substr(0, back)))
      end = std::max(end, turn.begin - back + shared_part(prompt, rest));

  // Or the turn may begin with other white space than the prompt does.
  prompt.remove_prefix(std::min(prompt.find_first_not_of(white_space), prompt.size()));
  const std::size_t first = std::min(text.find_first_not_of(white_space, turn.begin), text.size());
  const std::size_t shared = shared_part(prompt, text.substr(first));
  return shared > 0 ? std::max(end, first + shared) : end;
}

}  // namespace snug::data::chat
