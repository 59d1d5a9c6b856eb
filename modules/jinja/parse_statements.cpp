module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <iterator>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :meter;
import :parser;
import :syntax;

namespace snug::jinja {

Tree parse(std::string_view source) { return Parser(tokenize(source)).tree(); }

bool has_parameter(const Macro& macro, std::string_view name) {
  spend(macro.parameters.size());
  return std::ranges::any_of(macro.parameters,
                             [&](const Set& set) { return set.target.value.string() == name; });
}

Parser::Nested::Nested(Parser& parser) : parser_(parser) {
  if (++parser.nesting_ > limits::nesting)
    refuse_at(parser.peek().line,
              std::format("blocks and brackets are nested more than {} deep", limits::nesting));
}

const Token& Parser::peek(std::size_t ahead) const {
  return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
}

bool Parser::is(std::string_view word, std::size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.type == Token::Type::Name || token.type == Token::Type::Symbol) &&
         token.value.string() == word;
}

bool Parser::take(std::string_view word) {
  if (!is(word)) return false;
  ++at_;
  return true;
}

void Parser::expect(std::string_view word) {
  if (!take(word)) refuse_token(std::format("'{}'", word));
}

Value Parser::expect(Token::Type type, std::string_view wanted) {
  if (peek().type != type) refuse_token(wanted);
  return tokens_[at_++].value;
}

void Parser::refuse_token(std::string_view wanted) const {
  const Token& token = peek();
  if (token.type == Token::Type::End)
    refuse_at(token.line, std::format("expected {}, but the template ends", wanted));
  refuse_at(token.line,
            std::format("expected {}, but found '{:.32}'", wanted, text_of(token.value).string()));
}

Tree Parser::tree() {
  Block all = block({});
  return {std::move(all), reads_time_};
}

Block Parser::block(Words ends) {
  const Nested nested(*this);
  Block all;
  while (peek().type != Token::Type::End) {
    const Token& token = tokens_[at_++];
    if (token.type == Token::Type::Text) {
      all.push_back({token.line, Print{node(Type::Literal, token.value)}});
    } else if (token.type == Token::Type::PrintOpen) {
      all.push_back({token.line, Print{tuple(&Parser::conditional)}});
      expect(Token::Type::Close, "'}}'");
    } else if (std::ranges::any_of(ends, [&](std::string_view end) { return is(end); })) {
      return all;
    } else {
      all.push_back(statement());
      all.back().line = token.line;
      close();
    }
  }
  if (!std::empty(ends)) refuse_token(std::format("'{}'", *std::rbegin(ends)));
  return all;
}

void Parser::close() {
  take(":");
  expect(Token::Type::Close, "'%}'");
}

Block Parser::body(std::string_view end) {
  close();
  Block all = block({end});
  expect(end);
  return all;
}

// Each reads up to the close of its last tag.
Statement Parser::statement() {
  if (take("if")) return {.action = if_statement()};
  if (take("for")) return {.action = for_statement()};
  if (take("set")) return set_statement();
  if (take("filter")) return {.action = capture(filter(node(Type::Captured)), "endfilter")};
  if (take("with")) return {.action = with_statement()};
  if (take("generation")) return {.action = With{.body = body("endgeneration")}};
  if (take("macro")) {
    const Value title = name();
    return {.action = macro(title, parameters(), "endmacro")};
  }
  if (take("call")) return {.action = call_statement()};
  if (loops_ > 0 && take("break")) return {.action = Flow::Break};
  if (loops_ > 0 && take("continue")) return {.action = Flow::Continue};

  const std::string tag = expect(Token::Type::Name, "the name of a tag").string();
  if (tag.starts_with("end") || tag == "else" || tag == "elif" || tag == "break" ||
      tag == "continue")
    refuse_at(peek().line, std::format("'{:.32}' is out of place", tag));
  refuse_at(peek().line, std::format("the tag '{:.32}' is not supported", tag));
}

If Parser::if_statement() {
  If all;
  do {
    Expression condition = tuple(&Parser::disjunction);
    close();
    all.branches.push_back({std::move(condition), block({"elif", "else", "endif"})});
  } while (take("elif"));
  if (take("else"))
    all.branches.push_back({node(Type::Literal, true), body("endif")});
  else
    expect("endif");
  return all;
}

For Parser::for_statement() {
  For loop{.target = tuple(&Parser::target)};
  expect("in");
  loop.items = tuple(&Parser::disjunction);
  if (take("if")) loop.condition = conditional();
  loop.is_recursive = take("recursive");
  close();
  ++loops_;
  loop.body = block({"else", "endfor"});
  --loops_;
  if (take("else"))
    loop.otherwise = body("endfor");
  else
    expect("endfor");
  return loop;
}

Statement Parser::set_statement() {
  Expression names = tuple(&Parser::target);
  if (take("=")) return {.action = Set{std::move(names), tuple(&Parser::conditional)}};
  Capture all = capture(node(Type::Captured), "endset");
  all.target = std::move(names);
  return {.action = std::move(all)};
}

Capture Parser::capture(Expression filters, std::string_view end) {
  while (take("|")) filters = filter(std::move(filters));
  return {.filters = std::move(filters), .body = body(end)};
}

With Parser::with_statement() {
  With with;
  while (peek().type != Token::Type::Close) {
    if (!with.variables.empty()) expect(",");
    Expression names = tuple(&Parser::target);
    expect("=");
    with.variables.push_back({std::move(names), conditional()});
  }
  with.body = body("endwith");
  return with;
}

std::vector<Set> Parser::parameters() {
  std::vector<Set> all;
  expect("(");
  while (!take(")")) {
    const Value parameter = name();
    all.push_back({node(Type::Name, parameter),
                   take("=") ? conditional() : node(Type::Literal, Value::undefined(parameter))});
    if (!is(")") && !take(",")) refuse_token("',' or ')'");
  }
  return all;
}

Macro Parser::macro(Value name, std::vector<Set> parameters, std::string_view end) {
  const int loops = std::exchange(loops_, 0);
  const std::size_t first = at_;
  Macro all{std::move(name), std::move(parameters), body(end)};
  loops_ = loops;
  const auto reads = [&](const Value& word) {
    if (has_parameter(all, word.string())) return false;
    for (std::size_t at = first; at < at_; ++at)
      if (tokens_[at].type == Token::Type::Name && tokens_[at].value == word &&
          tokens_[at - 1].value != ".")
        return true;
    return false;
  };
  all.takes_varargs = reads("varargs");
  all.takes_kwargs = reads("kwargs");
  return all;
}

CallBlock Parser::call_statement() {
  std::vector<Set> names = is("(") ? parameters() : std::vector<Set>();
  Expression call = conditional();
  if (call.type != Type::Call) refuse_at(call.line, "the tag 'call' needs a call");
  return {std::move(call), macro("caller", std::move(names), "endcall")};
}

Expression Parser::target() {
  if (take("(")) {
    const Nested nested(*this);
    Expression names = tuple(&Parser::target);
    expect(")");
    return names;
  }
  Expression variable = node(Type::Name, name());
  return take(".") ? node(Type::Attribute, std::move(variable), name()) : std::move(variable);
}

}  // namespace snug::jinja
