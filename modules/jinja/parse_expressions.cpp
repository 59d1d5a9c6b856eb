// From the loosest operator to the tightest. The order is Jinja's, which is not quite Python's.
module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :parser;
import :runtime;
import :syntax;

namespace snug::jinja {
namespace {

struct Spelling {
  std::string_view symbol;
  Operator operation;
  std::size_t level = 0;
};

constexpr std::array<Spelling, 8> comparisons{{{"==", Operator::Equal},
                                               {"!=", Operator::NotEqual},
                                               {"<", Operator::Less},
                                               {"<=", Operator::LessEqual},
                                               {">", Operator::Greater},
                                               {">=", Operator::GreaterEqual},
                                               {"in", Operator::In},
                                               {"not", Operator::NotIn}}};
constexpr std::array<Spelling, 8> binary_operators{{{"+", Operator::Add, 0},
                                                    {"-", Operator::Subtract, 0},
                                                    {"~", Operator::Concatenate, 1},
                                                    {"*", Operator::Multiply, 2},
                                                    {"/", Operator::Divide, 2},
                                                    {"//", Operator::FloorDivide, 2},
                                                    {"%", Operator::Modulo, 2},
                                                    {"**", Operator::Power, 3}}};

}  // namespace

Expression Parser::node(Type type, Value value) const {
  return {.type = type, .line = peek().line, .value = std::move(value)};
}

Expression Parser::node(Type type, Expression first, Value value) const {
  Expression parent = node(type, std::move(value));
  append(parent, std::move(first));
  return parent;
}

void Parser::append(Expression& parent, Expression operand) const {
  if (operand.height >= limits::height)
    refuse_at(peek().line,
              std::format("an expression is more than {} operators deep", limits::height));
  parent.height = std::max(parent.height, static_cast<std::int16_t>(operand.height + 1));
  parent.operands.push_back(std::move(operand));
}

Expression Parser::tuple(Rule rule) {
  Expression first = (this->*rule)();
  if (!is(",")) return first;
  Expression all = node(Type::Tuple, std::move(first));
  while (take(",") && !is(")") && !is("in") && peek().type != Token::Type::Close)
    append(all, (this->*rule)());
  return all;
}

Expression Parser::conditional() {
  const Nested nested(*this);
  Expression value = disjunction();
  while (take("if")) {
    value = node(Type::Conditional, std::move(value));
    append(value, disjunction());
    append(value, take("else") ? conditional() : node(Type::Literal));
  }
  return value;
}

Expression Parser::disjunction() {
  Expression left = conjunction();
  while (take("or")) {
    left = node(Type::Or, std::move(left));
    append(left, conjunction());
  }
  return left;
}

Expression Parser::conjunction() {
  Expression left = negation();
  while (take("and")) {
    left = node(Type::And, std::move(left));
    append(left, negation());
  }
  return left;
}

Expression Parser::negation() {
  if (!take("not")) return comparison();
  const Nested nested(*this);
  return node(Type::Not, negation());
}

Expression Parser::comparison() {
  Expression chain = node(Type::Chain, arithmetic(0));
  while (true) {
    const auto* const found = std::ranges::find_if(
        comparisons, [&](const Spelling& spelling) { return is(spelling.symbol); });
    if (found == comparisons.end()) break;
    ++at_;
    if (found->operation == Operator::NotIn) expect("in");
    Expression link = node(Type::Comparison, arithmetic(0));
    link.operation = found->operation;
    append(chain, std::move(link));
  }
  return std::move(chain.operands.size() == 1 ? chain.operands[0] : chain);
}

Expression Parser::arithmetic(std::size_t level) {
  Expression left = filters(sign());
  while (true) {
    const auto* const found = std::ranges::find_if(binary_operators, [&](const Spelling& spelling) {
      return spelling.level >= level && is(spelling.symbol);
    });
    if (found == binary_operators.end()) return left;
    left = node(Type::Binary, std::move(left));
    left.operation = found->operation;
    ++at_;
    append(left, arithmetic(found->level + 1));
  }
}

Expression Parser::sign() {
  const bool negates = take("-");
  if (!negates && !take("+")) return postfix(primary());
  const Nested nested(*this);
  return node(Type::Sign, sign(), negates ? -1 : 1);
}

Expression Parser::primary() {
  if (peek().type == Token::Type::Name) return variable();
  if (take("[")) return collection(Type::List, "]");
  if (take("{")) return collection(Type::Dict, "}");
  if (take("(")) {
    Expression inner = is(")") ? node(Type::Tuple) : tuple(&Parser::conditional);
    expect(")");
    return inner;
  }
  const Value literal = expect(Token::Type::Literal, "an expression");
  if (!literal.is_string()) return node(Type::Literal, literal);
  std::string text = literal.string();
  for (; peek().type == Token::Type::Literal && peek().value.is_string(); ++at_)
    text += peek().value.string();
  return node(Type::Literal, text);
}

Expression Parser::variable() {
  if (take("true") || take("True")) return node(Type::Literal, true);
  if (take("false") || take("False")) return node(Type::Literal, false);
  if (take("none") || take("None")) return node(Type::Literal, nullptr);
  reads_time_ = reads_time_ || is("strftime_now");
  return node(Type::Name, name());
}

Expression Parser::collection(Type type, std::string_view close) {
  Expression all = node(type);
  while (!take(close)) {
    append(all, conditional());
    if (type == Type::Dict) {
      expect(":");
      append(all, conditional());
    }
    if (!is(close) && !take(",")) refuse_token(std::format("',' or '{}'", close));
  }
  return all;
}

Expression Parser::postfix(Expression owner) {
  while (true) {
    if (is("(")) {
      owner = with_arguments(node(Type::Call, std::move(owner)));
    } else if (take("[")) {
      owner = subscript(std::move(owner));
      expect("]");
    } else if (!take(".")) {
      return owner;
    } else if (peek().value.is_integer()) {
      owner = node(Type::Item, std::move(owner));
      append(owner, primary());
    } else {
      owner = node(Type::Attribute, std::move(owner), name());
    }
  }
}

Expression Parser::subscript(Expression owner) {
  Expression item = node(Type::Item, std::move(owner));
  append(item, is(":") ? node(Type::Literal, nullptr) : conditional());
  if (!is(":")) return item;
  item.type = Type::Slice;
  while (item.operands.size() < 4)
    append(item, take(":") && !is(":") && !is("]") ? conditional() : node(Type::Literal, nullptr));
  return item;
}

Expression Parser::filters(Expression subject) {
  while (is("|") || is("is"))
    subject = take("|") ? filter(std::move(subject)) : test(std::move(subject));
  return subject;
}

Expression Parser::filter(Expression subject) {
  Expression call = node(Type::Filter, std::move(subject), name());
  return is("(") ? with_arguments(std::move(call)) : std::move(call);
}

Expression Parser::test(Expression subject) {
  expect("is");
  const bool negated = take("not");
  Expression call = node(Type::Test, std::move(subject), name());
  const bool is_word = peek().type == Token::Type::Name && !is("else") && !is("or") && !is("and");
  if (is("(")) {
    call = with_arguments(std::move(call));
  } else if (is_word || peek().type == Token::Type::Literal || is("[") || is("{")) {
    append(call, postfix(primary()));
  }
  return negated ? node(Type::Not, std::move(call)) : std::move(call);
}

Expression Parser::with_arguments(Expression call) {
  expect("(");
  while (!take(")")) {
    if (const bool by_name = take("**"); by_name || take("*")) {
      append(call, node(Type::Unpacked, conditional(), by_name));
    } else if (peek().type == Token::Type::Name && is("=", 1)) {
      const Value keyword = name();
      expect("=");
      append(call, node(Type::Keyword, conditional(), keyword));
    } else {
      append(call, conditional());
    }
    if (!is(")") && !take(",")) refuse_token("',' or ')'");
  }
  return call;
}

}  // namespace snug::jinja
