// Chat templates.
#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "targets.hpp"

import snug.chat;

namespace snug::fuzz {

/// A template, a question and an answer.
void chat(std::string_view input) {
  const auto [source, question, answer] = parts_of<3>(input);
  const jinja::Dict arguments{{"city", "Köln"}, {"days", jinja::List{1, 2.5, nullptr, true}}};
  const jinja::Dict function{{"name", "weather"}, {"arguments", arguments}};
  data::Conversation conversation{.variables = {{"tools", jinja::List{function}}}};
  conversation.add("user", std::string(question));
  conversation.messages.emplace_back(
      jinja::Dict{{"role", "assistant"}, {"content", ""}, {"tool_calls", jinja::List{function}}});
  conversation.add("tool", "sunny");
  conversation.add("assistant", std::string(answer));

  // A folder renders several samples, so a template that runs out of steps is refused before that.
  jinja::Dict variables = conversation.variables;
  variables.emplace_back("messages", conversation.messages);
  jinja::Template(source).render(variables, {});

  const std::filesystem::path file = file_of("chat/chat_template.jinja", source);
  const data::ChatTemplate loaded = data::ChatTemplate::of(file.parent_path()).value();
  const std::string text = loaded.render(conversation, false);
  const data::ChatTokens tokens = loaded.encode(conversation, data::Tokenizer());
  require(std::ranges::equal(text, tokens.ids, {},
                             [](unsigned char byte) { return data::Token{byte}; }),
          "the ids are those of the rendering");
  require(tokens.trained.size() == tokens.ids.size(), "each id has a flag");
  loaded.is_rendered(question, data::Tokenizer());
}

}  // namespace snug::fuzz
