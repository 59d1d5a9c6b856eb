module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.chat;

import :layout;
import :markup;
import :offsets;

namespace snug::data::chat {
namespace {

/// Two questions with their answers, in words that no template has.
constexpr std::array<std::string_view, 4> sample{"Zq0wv", "Zq1wv", "Zq2wv", "Zq3wv"};

jinja::List sample_messages(bool in_parts) {
  jinja::List messages;
  for (const std::string_view words : sample) {
    jinja::Value content(words);
    if (in_parts) content = jinja::List{jinja::Dict{{"type", "text"}, {"text", content}}};
    messages.emplace_back(jinja::Dict{{"role", messages.size() % 2 == 0 ? "user" : "assistant"},
                                      {"content", content}});
  }
  return messages;
}

/// None if the template refuses the sample, or if its turns are not found that way.
std::optional<Markup> read_markup(const Renderer& renderer, bool in_parts,
                                  Layout::Method method) try {
  const jinja::List messages = sample_messages(in_parts);
  Layout layout(renderer, messages, method);
  const std::string& text = layout.text();
  std::array<Range, sample.size()> words;
  for (std::size_t at = 0; at < sample.size(); ++at) {
    const std::size_t begin = text.find(sample.at(at));
    if (begin == npos) return std::nullopt;
    words.at(at) = {begin, begin + sample.at(at).size()};
  }
  const Turn inner = layout.turn_of(1);
  const Turn final = layout.turn_of(3);
  const std::string asked = renderer.render(std::span(messages).first(1), true).text;
  const std::size_t question = asked.find(sample[0]);
  const std::array order{words[0].end,   inner.begin,    words[1].begin, words[1].end,
                         inner.end,      words[2].begin, words[2].end,   final.begin,
                         words[3].begin, words[3].end,   final.end};
  if (question == npos || !std::ranges::is_sorted(order)) return std::nullopt;
  const std::size_t header_end = end_of_prompt(text, inner, layout.prompt_before(1));
  return Markup{
      .method = method,
      .start = asked.substr(0, question),
      .before_question = text.substr(inner.end, words[2].begin - inner.end),
      .after_question = asked.substr(question + sample[0].size()),
      .header = text.substr(inner.begin, std::min(header_end, words[1].begin) - inner.begin),
      .after_answer = text.substr(words[1].end, inner.end - words[1].end),
      .after_final_answer = text.substr(words[3].end, final.end - words[3].end)};
} catch (const InputError&) {
  return std::nullopt;
}

/// The end token is in the first run of markers: the first that ends a text, or else the last.
Ending ending_of(std::string_view after, const Tokenizer& tokenizer) {
  Ending ending;
  std::size_t end = 0;
  for (const Token token : ids_of(after, tokenizer)) {
    if (!is_marker(token, tokenizer)) {
      if (ending.token) break;
      continue;
    }
    const std::string content = *tokenizer.added_text(token);
    const std::size_t begin = after.find(content, end);
    if (begin == npos || (ending.token && begin > end)) break;
    end = begin + content.size();
    ending = {after.substr(begin, content.size()), after.substr(end), token};
    if (ends_text(token, tokenizer)) break;
  }
  if (ending.token) return ending;
  end = after.find_last_not_of(white_space) + 1;
  return end == 0 ? Ending() : Ending{trimmed(after), after.substr(end)};
}

std::string without_spaces(std::string_view text) {
  std::string rest(text);
  std::erase_if(rest, [](char letter) { return white_space.find(letter) != npos; });
  return rest;
}

}  // namespace

Markup markup_of(const Renderer& renderer) {
  for (const bool in_parts : {false, true})
    for (const Layout::Method method : {Layout::Method::Loops, Layout::Method::Prefixes})
      if (std::optional<Markup> markup = read_markup(renderer, in_parts, method)) return *markup;
  // Prefixes check themselves, so they are safe with a template of which nothing is known.
  return {.method = Layout::Method::Prefixes};
}

Endings::Endings(const Markup& markup, const Tokenizer& tokenizer)
    : inner(ending_of(markup.after_answer, tokenizer)) {
  // If the final turn closes as the others do, all that follows is the conversation's own end.
  const std::string_view after = markup.after_final_answer;
  const std::size_t closed = markup.after_answer.size() - inner.trailer.size();
  if (!inner.closer.empty() && common_prefix(after, markup.after_answer) >= closed)
    final = {inner.closer, after.substr(closed), inner.token};
  else
    final = ending_of(after, tokenizer);
}

bool ends_text(Token token, const Tokenizer& tokenizer) {
  return token == tokenizer.eos_token() || tokenizer.is_end(token);
}

bool is_marker(Token token, const Tokenizer& tokenizer) {
  return !trimmed(tokenizer.added_text(token).value_or("")).empty();
}

std::optional<Token> end_of_turn(const Markup& markup, const Tokenizer& tokenizer) {
  const Endings endings(markup, tokenizer);
  if (endings.final.token) return endings.final.token;
  if (!endings.inner.closer.empty()) return endings.inner.token;
  const std::vector<Token> next = ids_of(markup.before_question, tokenizer);
  return !next.empty() && is_marker(next[0], tokenizer) ? std::optional(next[0]) : std::nullopt;
}

// People who render by hand seldom get the white space right, so it is ignored.
bool has_markup(std::string_view text, const Markup& markup, const Tokenizer& tokenizer) {
  const std::string whole = without_spaces(text);
  const std::string opening = without_spaces(markup.before_question);
  const std::string closing = without_spaces(markup.after_question);
  // A prompt may stop short of a think block that the generation prompt opens.
  const std::string_view bridge = std::string_view(closing).substr(0, closing.rfind("<think>"));
  if (!bridge.empty() && (whole.ends_with(bridge) || whole.ends_with(closing))) return true;
  const std::size_t at = whole.find(opening);
  if (opening.empty() || at == npos) return false;
  if (!bridge.empty() && whole.find(bridge, at + opening.size()) != npos) return true;

  // An unfinished question counts if a marker opens it, and the text starts as a rendering does.
  const std::vector<Token> ids = ids_of(trimmed(markup.before_question), tokenizer);
  if (ids.empty() || !is_marker(ids[0], tokenizer)) return false;
  return without_spaces(markup.start).starts_with(std::string_view(whole).substr(0, at));
}

}  // namespace snug::data::chat
