module;
#include <chrono>
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.chat;

import :layout;
import :markup;
import :offsets;
import :templates;

namespace snug::data {

const chat::Prepared& chat::Templates::choose(const Conversation& conversation) const {
  bool has_tools = false;
  for (const auto& [name, value] : conversation.variables)
    if (name == "tools") has_tools = !value.is_none();
  const Prepared& chosen = has_tools && tool_use ? *tool_use : standard;
  if (!chosen.source) throw InputError(std::format("{}: {}", chosen.name, chosen.fault));
  return chosen;
}

chat::Renderer chat::Templates::renderer(const Prepared& chosen, const Conversation& conversation,
                                         std::chrono::local_seconds time) const {
  jinja::Dict variables = special_tokens;
  variables.emplace_back("tools", nullptr);
  variables.emplace_back("documents", nullptr);
  variables.insert(variables.end(), conversation.variables.begin(), conversation.variables.end());
  return {*chosen.source, std::move(variables), time};
}

void Conversation::add(std::string role, std::string content) {
  messages.emplace_back(jinja::Dict{{"role", std::move(role)}, {"content", std::move(content)}});
}

std::string alpaca_turn(std::string_view instruction) {
  return std::format("{}{}\n\n### Response:\n", alpaca_opening, instruction);
}

std::string ChatTemplate::render(const Conversation& conversation,
                                 bool add_generation_prompt) const {
  const chat::Prepared& chosen = templates_->choose(conversation);
  const chat::Renderer renderer = templates_->renderer(chosen, conversation, time_);
  return in_context(chosen.name, [&] {
    return renderer.render(conversation.messages, add_generation_prompt).text;
  });
}

ChatTokens ChatTemplate::encode(const Conversation& conversation,
                                const Tokenizer& tokenizer) const {
  const chat::Prepared& chosen = templates_->choose(conversation);
  const chat::Renderer renderer = templates_->renderer(chosen, conversation, time_);
  return in_context(chosen.name,
                    [&] { return chat::encode(renderer, chosen.markup, conversation, tokenizer); });
}

std::vector<Token> ChatTemplate::prompt(const Conversation& conversation,
                                        const Tokenizer& tokenizer) const {
  return chat::ids_of(render(conversation, true), tokenizer);
}

std::optional<Token> ChatTemplate::end_of_turn(const Tokenizer& tokenizer) const {
  return chat::end_of_turn(templates_->standard.markup, tokenizer);
}

bool ChatTemplate::is_rendered(std::string_view text, const Tokenizer& tokenizer) const {
  return chat::has_markup(text, templates_->standard.markup, tokenizer);
}

bool ChatTemplate::reads_time() const {
  const auto reads = [](const chat::Prepared& one) {
    return one.source && one.source->reads_time();
  };
  return reads(templates_->standard) || (templates_->tool_use && reads(*templates_->tool_use));
}

}  // namespace snug::data
