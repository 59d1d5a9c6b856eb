module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.text;

import :cells;
import :conversation;
import :record;
import :tree;

namespace snug::data {
namespace {

using jinja::Value;

std::string standard_role(const std::string& name) {
  using Alias = std::pair<std::string_view, const char*>;
  constexpr std::array<Alias, 20> roles{{
      {"system", "system"},      {"developer", "developer"},
      {"user", "user"},          {"human", "user"},
      {"prompter", "user"},      {"assistant", "assistant"},
      {"gpt", "assistant"},      {"chatgpt", "assistant"},
      {"bard", "assistant"},     {"bing", "assistant"},
      {"model", "assistant"},    {"bot", "assistant"},
      {"ai", "assistant"},       {"function_call", "function_call"},
      {"tool", "tool"},          {"function", "tool"},
      {"observation", "tool"},   {"function_response", "tool"},
      {"tool_response", "tool"}, {"ipython", "ipython"},
  }};
  const std::string_view start = valid_utf8_start(std::string_view(name).substr(0, 40));
  std::string lower;
  for (const char32_t letter : code_points(start)) append_utf8(lower, folded(letter));
  const auto* const found = std::ranges::find(roles, lower, &Alias::first);
  if (found == roles.end())
    throw InputError(std::format(
        R"(the role "{}" is unknown; use "system", "user", "assistant" or "tool")", start));
  return found->second;
}

/// The member of either name, or undefined if both are absent or null.
Value either(const Value& message, const char* name, const char* other) {
  for (const char* key : {name, other})
    if (!message[key].is_undefined() && !message[key].is_none()) return message[key];
  return {};
}

/// A content may be a list of parts, which the templates of text models would print as a list.
Value text_of_content(const Value& content) {
  if (content.is_string()) return content;
  if (!content.is_list())
    throw InputError(std::format("the content must be a string, not {}", content.type_name()));
  std::string text;
  for (const Value& part : content.list()) {
    if (!part.is_string() && !part["text"].is_string())
      throw InputError("a part of the content is not text");
    text += (part.is_string() ? part : part["text"]).string();
  }
  return text;
}

/// ShareGPT has a call, or a list of them, as the JSON text of a turn of its own.
Value calls_in(const Value& content) {
  Bytes bytes = 0;
  const Value calls = parse_tree(content.string(), bytes);
  require_conversation_size(bytes);
  jinja::List wrapped;
  for (const Value& call : calls.is_list() ? calls.list() : jinja::List{calls})
    wrapped.emplace_back(jinja::Dict{{"type", "function"}, {"function", call}});
  return wrapped;
}

Value standard_message(const Value& message) {
  if (!message.is_dict())
    throw InputError(std::format("it must be an object, not {}", message.type_name()));
  const Value name = either(message, "role", "from");
  if (!name.is_string()) throw InputError(R"(it needs a "role", or a "from", that is a string)");
  const std::string role = standard_role(name.string());
  const Value content = either(message, "content", "value");
  if (content.is_undefined() && !message["tool_calls"].is_true())
    throw InputError(R"(it needs a "content", or a "value")");
  if (role == "function_call" && content.is_string())
    return jinja::Dict{{"role", "assistant"}, {"content", ""}, {"tool_calls", calls_in(content)}};

  jinja::Dict members;
  for (const auto& [key, value] : message.pairs()) {
    if (value.is_none()) continue;
    if (key.string() == "role" || key.string() == "from")
      members.emplace_back("role", role);
    else if (key.string() == "content" || key.string() == "value")
      members.emplace_back("content", text_of_content(content));
    else
      members.emplace_back(key.string(), value);
  }
  return members;
}

bool is_answer(const Value& message) { return message["role"] == Value("assistant"); }

class Builder {
 public:
  explicit Builder(Record& record) : record_(record) {}

  Conversation build(RowForm form) && {
    if (form == RowForm::Alpaca) {
      add_history();
      const std::string input = text(Key::Input);
      result_.add("user", text(Key::Instruction) + (input.empty() ? "" : "\n\n") + input);
      result_.add("assistant", text(Key::Output));
    } else if (form == RowForm::Completion) {
      add_turns(Key::Prompt, "user");
      result_.context = result_.messages.size();
      add_turns(Key::Completion, "assistant");
    } else {
      add_messages(form == RowForm::Messages ? Key::Messages : Key::Conversations);
    }
    pass_over_unweighted();
    add_system();
    add_variables();
    return std::move(result_);
  }

 private:
  std::string text(Key key) {
    const LongText found = record_.text(key);
    require_conversation_size(record_.bytes += found.size());
    return found.first(found.size());
  }

  jinja::List list(Key key) {
    const Value found = record_.tree(key);
    if (found.is_undefined() || found.is_none()) return {};
    if (!found.is_list())
      throw InputError(std::format("{} must be a list, not {}", name_of(key), found.type_name()));
    return found.list();
  }

  void add_messages(Key key) {
    for (Index number = 1; const Value& message : list(key))
      result_.messages.push_back(in_context(std::format("message {} of {}", number++, name_of(key)),
                                            [&] { return standard_message(message); }));
  }

  void add_turns(Key key, const char* role) {
    if (record_.has_messages(key))
      add_messages(key);
    else
      result_.add(role, text(key));
  }

  void add_history() {
    for (const Value& pair : list(Key::History)) {
      if (!pair.is_list() || pair.list().size() != 2 ||
          !std::ranges::all_of(pair.list(), &Value::is_string))
        throw InputError(R"("history" must be a list of pairs of an instruction and its answer)");
      result_.add("user", pair.list()[0].string());
      result_.add("assistant", pair.list()[1].string());
    }
  }

  /// OpenAI's files give a "weight" of 0 to an answer that is not to be learnt.
  void pass_over_unweighted() {
    bool trains = false;
    for (std::size_t index = result_.context; index < result_.messages.size(); ++index) {
      const Value& message = result_.messages[index];
      if (!is_answer(message)) continue;
      if (message["weight"] != Value(0))
        trains = true;
      else if (trains)
        throw InputError(
            R"(an answer with a "weight" of 0 follows one that is trained; split the row)");
      else
        result_.context = index + 1;
    }
    if (!trains) throw InputError("the row has no turn of the assistant to learn from");
  }

  void add_system() {
    if (result_.messages[0]["role"] == Value("system")) return;
    std::string system = text(Key::System);
    if (system.empty()) return;
    result_.add("system", std::move(system));
    std::ranges::rotate(result_.messages, result_.messages.end() - 1);
    ++result_.context;
  }

  void add_variables() {
    if (jinja::List tools = list(Key::Tools); !tools.empty())
      result_.variables.emplace_back("tools", std::move(tools));
    const Value more = record_.tree(Key::TemplateArguments);
    if (more.is_undefined() || more.is_none()) return;
    if (!more.is_dict()) throw InputError(name_of(Key::TemplateArguments) + " must be an object");
    for (const auto& [name, value] : more.pairs())
      if (!value.is_none()) result_.variables.emplace_back(name.string(), value);
  }

  Record& record_;
  Conversation result_;
};

}  // namespace

Conversation conversation_of(Record& record, RowForm form) { return Builder(record).build(form); }

}  // namespace snug::data
