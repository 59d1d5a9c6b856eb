#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "expect_error.hpp"
#include "workspace.hpp"
// After the standard headers.
#include "recorded.hpp"

import snug.chat;

namespace snug::data {
namespace {

namespace fs = std::filesystem;
using jinja::Dict;
using jinja::fixture;

const std::vector<boost::json::value>& recordings() {
  static const auto rows = jinja::recorded("conversations.jsonl");
  return rows;
}

/// A folder with one of the fixtures' tokenizers, and the markers of their templates.
struct Model {
  explicit Model(std::string_view vocabulary = "tokenizers/gpt2") {
    fs::copy(fixture(std::format("{}.json", vocabulary)), folder / "tokenizer.json");
    folder.write("tokenizer_config.json", boost::json::serialize(recordings()[0].at("config")));
    tokenizer = Tokenizer(folder / "");
  }

  ChatTemplate with(std::string_view source) const {
    folder.write("chat_template.jinja", source);
    return ChatTemplate::of(folder / "").value();
  }

  ChatTemplate with_fixture(std::string_view name) const {
    fs::copy(fixture("chat/templates") / name, folder / "chat_template.jinja",
             fs::copy_options::overwrite_existing);
    return ChatTemplate::of(folder / "").value();
  }

  Workspace folder;
  Tokenizer tokenizer;
};

Conversation dialogue(const std::vector<std::string>& turns) {
  Conversation conversation;
  for (const std::string& turn : turns)
    conversation.add(conversation.messages.size() % 2 == 0 ? "user" : "assistant", turn);
  return conversation;
}

/// The ids' digest, and then each index at which the mask changes.
std::vector<std::size_t> summary(const ChatTokens& tokens) {
  std::vector<std::size_t> all{0};
  for (std::size_t at = 0; at <= tokens.ids.size(); ++at) {
    const bool ended = at == tokens.ids.size();
    if (!ended) all[0] += (at + 1) * tokens.ids[at];
    if ((!ended && tokens.trained[at]) != (at > 0 && tokens.trained[at - 1])) all.push_back(at);
  }
  return all;
}

/// The trained bytes, with bytes as tokens.
std::string trained_text(const ChatTemplate& chat, const Conversation& conversation) {
  const ChatTokens tokens = chat.encode(conversation, Tokenizer());
  std::string text;
  for (std::size_t at = 0; at < tokens.ids.size(); ++at)
    if (tokens.trained[at]) text += static_cast<char>(tokens.ids[at]);
  return text;
}

std::string render_in(const Workspace& folder, const Dict& variables = {}) {
  Conversation conversation = dialogue({"Hi"});
  conversation.variables = variables;
  return ChatTemplate::of(folder / "").value().render(conversation, false);
}

TEST(Chat, GivesTheIdsOfTransformersAndTrainsTheAnswers) {
  const auto& inputs = recordings()[0];
  ASSERT_GT(recordings().size(), 60);
  for (const auto& name : inputs.at("tokenizers").as_array()) {
    const Model model(name.as_string());
    for (const auto& row : std::span(recordings()).subspan(1)) {
      SCOPED_TRACE(boost::json::serialize(name) + boost::json::serialize(row));
      const auto& given = inputs.at("conversations").at(row.at("conversation").as_int64());
      const Conversation conversation{jinja::value_from(given.at("messages")).list(),
                                      jinja::dict_from(given.at("variables"))};
      const ChatTemplate chat = model.with_fixture(row.at("template").as_string());
      EXPECT_EQ(chat.render(conversation, false), std::string(row.at("text").as_string()));
      EXPECT_EQ(summary(chat.encode(conversation, model.tokenizer)),
                boost::json::value_to<std::vector<std::size_t>>(row.at(name.as_string())));
    }
  }
}

TEST(Chat, APromptIsTheStartOfWhatIsTrained) {
  const Model model("tokenizers/llama3");
  const ChatTemplate chat = model.with_fixture("tagged.jinja");
  const ChatTokens whole = chat.encode(dialogue({"Who?", "Me"}), model.tokenizer);
  const auto first = std::ranges::find(whole.trained, true) - whole.trained.begin();
  EXPECT_EQ(chat.prompt(dialogue({"Who?"}), model.tokenizer),
            std::vector(whole.ids.begin(), whole.ids.begin() + first));
}

TEST(Chat, LeavesOutTheContextAndWhatAMessageExcludes) {
  const ChatTemplate chat = Model().with_fixture("tagged.jinja");
  Conversation conversation = dialogue({"1", "a", "2", "b"});
  conversation.context = 3;
  for (const Dict& extra :
       {Dict{{"weight", 0}}, Dict{{"weight", 0.0}}, Dict{{"train", false}}, Dict{{"weight", 1}}}) {
    conversation.add("user", "3");
    conversation.messages.emplace_back(Dict{{"role", "assistant"}, {"content", "c"}, extra[0]});
  }
  EXPECT_EQ(trained_text(chat, conversation), "b<|close|>c<|close|>");
}

TEST(Chat, TellsCopiesOfOneMessageApart) {
  Conversation conversation = dialogue({"1", "a"});
  conversation.messages = {conversation.messages[0], conversation.messages[1],
                           conversation.messages[0], conversation.messages[1]};
  EXPECT_EQ(trained_text(Model().with_fixture("thinking.jinja"), conversation),
            "a<|close|><think></think>\na<|close|>");
}

TEST(Chat, FindsTurnsThatNoLoopWritesAlone) {
  const Model model;
  for (const char* source :
       {"{% set ns = namespace(all='') %}{% for m in messages %}{% set ns.all = ns.all + m.role[0] "
        "+ ':' + m.content + ';' %}{% endfor %}{{ ns.all }}{{ 'a:' if add_generation_prompt }}",
        // The answer's pass also writes the question.
        "{% for m in messages %}{% if m.role == 'assistant' %}u:{{ loop.previtem.content }};a:{{ "
        "m.content }};{% elif loop.last %}u:{{ m.content }};a:{% endif %}{% endfor %}"})
    EXPECT_EQ(trained_text(model.with(source), dialogue({"1", "x", "2", "y"})), "x;y;") << source;
}

TEST(Chat, RefusesWhereTheTurnsCannotBeTold) {
  const ChatTemplate chat =
      Model().with("{{ messages | map(attribute='content') | reverse | join(';') }}");
  EXPECT_EQ(chat.render(dialogue({"1", "x"}), false), "x;1");
  EXPECT_ERROR(chat.encode(dialogue({"1", "x"}), Tokenizer()),
               "chat_template.jinja: it cannot be told which text is that of message 2");
}

TEST(Chat, FollowsAMessageThatTheTemplateBuildsAnewButNotOneThatItMerges) {
  // The count at the start rules out prefixes.
  const ChatTemplate chat = Model().with(R"({{ messages | length }}{% set ns = namespace(all=[]) %}
    {% for m in messages %}
      {% if ns.all and ns.all[-1].by == m.role %}
        {% set ns.all = ns.all[:-1] + [dict(ns.all[-1], text=ns.all[-1].text + m.content)] %}
      {% else %}{% set ns.all = ns.all + [{'by': m.role, 'text': m.content}] %}{% endif %}
    {% endfor %}{% for turn in ns.all %}{{ turn.text }};{% endfor %})");
  Conversation conversation = dialogue({"1", "x", "2", "y"});
  EXPECT_EQ(trained_text(chat, conversation), "x;y;");
  conversation.messages.emplace_back(Dict{{"role", "assistant"}, {"content", "z"}, {"weight", 0}});
  EXPECT_ERROR(trained_text(chat, conversation), "which text is that of message 5");
}

TEST(Chat, MarksEveryTurnOfALongConversation) {
  const Model model;
  const ChatTemplate chat = model.with_fixture("thinking.jinja");
  const ChatTokens tokens =
      chat.encode(dialogue(std::vector<std::string>(4000, "The ferry left.")), model.tokenizer);
  EXPECT_EQ(summary(tokens).size(), 1 + 4000);
}

TEST(Chat, KnowsTheEndOfATurn) {
  const Model model;
  const auto end_of = [&](const ChatTemplate& chat) {
    const auto token = chat.end_of_turn(model.tokenizer);
    return token ? model.tokenizer.added_text(*token).value() : "none";
  };
  EXPECT_EQ(end_of(model.with_fixture("tagged.jinja")), "<|close|>");
  EXPECT_EQ(end_of(model.with_fixture("rebuilt.jinja")), "<|close|>");
  EXPECT_EQ(end_of(model.with_fixture("brackets.jinja")), "<|stop|>");
  EXPECT_EQ(end_of(model.with_fixture("last_differs.jinja")), "<|stop|>");
  EXPECT_EQ(end_of(model.with_fixture("unclosed.jinja")), "<|open|>");
  EXPECT_EQ(end_of(model.with("{% for m in messages %}{{ m.content }}\n{% endfor %}")), "none");
  EXPECT_EQ(end_of(model.with("{% for m in messages %}{% for p in m.content %}{{ p.text }}{% "
                              "endfor %}<|close|>{% endfor %}")),
            "<|close|>");
}

TEST(Chat, TellsARenderedPromptFromOneThatMentionsItsTokens) {
  const Model model;
  for (const auto& entry : fs::directory_iterator(fixture("chat/templates"))) {
    SCOPED_TRACE(entry.path());
    const ChatTemplate chat = model.with_fixture(entry.path().filename().string());
    EXPECT_TRUE(chat.is_rendered(chat.render(dialogue({"Who?"}), true), model.tokenizer));
    EXPECT_TRUE(chat.is_rendered(chat.render(dialogue({"Who?", "Me"}), false), model.tokenizer));
    for (const char* plain :
         {"", "Who?", "<|begin|>Who?<|stop|>", "Is <|open|>user or [/Q] a token?"})
      EXPECT_FALSE(chat.is_rendered(plain, model.tokenizer)) << plain;
  }
  const ChatTemplate chat = model.with_fixture("tagged.jinja");
  EXPECT_TRUE(chat.is_rendered("<|open|>user\r\nWho?<|close|><|open|>assistant", model.tokenizer));
  EXPECT_TRUE(chat.is_rendered("<|open|>user\nWho?", model.tokenizer));
}

TEST(Chat, RendersAsAtAStoredTime) {
  using namespace std::chrono_literals;
  const Model model;
  const ChatTemplate chat = model.with("{{ strftime_now('%Y-%m-%d') }}");
  EXPECT_TRUE(chat.reads_time());
  EXPECT_EQ(chat.render(dialogue({"Hi"}), false), std::format("{:%F}", chat.time()));
  EXPECT_EQ(chat.at(std::chrono::local_days(2001y / 2 / 3)).render(dialogue({"Hi"}), false),
            "2001-02-03");
  EXPECT_FALSE(model.with("a").reads_time());
}

TEST(ChatFolder, MayHaveNoTemplate) {
  const Workspace folder;
  for (const char* config :
       {"", "{}", R"({"chat_template": null})", R"({"a": {"chat_template": "b"}})"}) {
    if (*config != '\0') folder.write("tokenizer_config.json", config);
    EXPECT_FALSE(ChatTemplate::exists(folder / "")) << config;
    EXPECT_FALSE(ChatTemplate::of(folder / "")) << config;
  }
}

TEST(ChatFolder, PrefersFilesToTheConfigAndTakesToolUseForTools) {
  const Workspace folder;
  const Dict tools{{"tools", jinja::List()}};
  folder.write("tokenizer_config.json", std::format(R"({{"notes": "{}", "chat_template": "one"}})",
                                                    std::string(2 * mib, 'a')));
  EXPECT_EQ(render_in(folder, tools), "one");
  folder.write("tokenizer_config.json", R"({"chat_template": [{"name": "rag", "template": "{{"},
      {"name": "tool_use", "template": "tools"}, {"name": "default", "template": "plain"}]})");
  EXPECT_EQ(render_in(folder) + render_in(folder, tools), "plaintools");
  EXPECT_EQ(render_in(folder, {{"tools", nullptr}}), "plain");

  folder.write("additional_chat_templates/tool_use.jinja", "extra");
  EXPECT_EQ(render_in(folder, tools), "extra");
  EXPECT_ERROR(render_in(folder), R"(none of its chat templates is named "default")");
  folder.write("chat_template.jinja", "\xEF\xBB\xBF{% if true %}\r\nfile\r\n{% endif %}\r\n");
  EXPECT_EQ(render_in(folder), "file\n");
}

TEST(ChatFolder, GivesTheSpecialTokensAndTransformersVariables) {
  const Workspace folder;
  folder.write("chat_template.jinja",
               "{{ [bos_token, eos_token, pad_token, image_token, tools, documents] }}");
  folder.write("tokenizer_config.json", R"({"bos_token": {"content": "B"}, "eos_token": "E",
      "pad_token": null, "extra_special_tokens": {"image_token": "I"}})");
  EXPECT_EQ(render_in(folder), "['B', 'E', Undefined, 'I', None, None]");
  folder.write("special_tokens_map.json", R"({"eos_token": {"content": "M"}})");
  EXPECT_EQ(render_in(folder, {{"bos_token", "V"}}), "['V', 'M', Undefined, 'I', None, None]");
}

TEST(ChatFolder, NamesAFaultyTemplateWhenItIsUsed) {
  const Workspace folder;
  folder.write("tokenizer_config.json", R"({"chat_template": "\n{% import 'a' as b %}"})");
  EXPECT_TRUE(ChatTemplate::of(folder / ""));
  EXPECT_ERROR(render_in(folder), "tokenizer_config.json: chat_template: line 2: the tag 'import'");
  folder.write("tokenizer_config.json", R"({"chat_template": 1})");
  EXPECT_ERROR(render_in(folder), R"(tokenizer_config.json: "chat_template" must be a string)");
  folder.write("chat_template.jinja", "a");
  EXPECT_ERROR(ChatTemplate::of(folder / "")->render({}, true), "the conversation has no message");
}

}  // namespace
}  // namespace snug::data
