module;
#include <cstddef>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :interpreter;
import :meter;
import :runtime;
import :syntax;

namespace snug::jinja {

using Type = Expression::Type;

namespace {

[[noreturn]] void refuse_call(const Expression& callee, const Value& value) {
  if (callee.type != Type::Attribute || !value.is_undefined()) value.refuse("a function");
  throw InputError(
      std::format("the method '{:.32}' is not supported on this value", callee.value.string()));
}

}  // namespace

Value Interpreter::evaluate(const Expression& expression, Scope& scope) {
  const Nested nested(*this, expression.line);
  const auto operand = [&](std::size_t at) { return evaluate(expression.operands[at], scope); };
  switch (expression.type) {
    case Type::Literal:
      return expression.value;
    case Type::Name:
      return look_up(expression.value, scope);
    case Type::List:
    case Type::Tuple:
    case Type::Dict:
      return collection(expression, scope);
    case Type::Attribute:
    case Type::Item:
    case Type::Slice:
      return access(expression, scope);
    case Type::Call:
    case Type::Filter:
    case Type::Test:
      return invoke(expression, scope);
    case Type::Keyword:
    case Type::Unpacked:
    case Type::Comparison:
      return operand(0);
    case Type::Not:
      return !operand(0).is_true();
    case Type::Sign:
    case Type::Binary:
      return binary(expression, scope);
    case Type::Chain:
      return chain(expression, scope);
    case Type::And:
    case Type::Or: {
      Value left = operand(0);
      return left.is_true() == (expression.type == Type::Or) ? std::move(left) : operand(1);
    }
    case Type::Conditional:
      return operand(operand(1).is_true() ? 0 : 2);
    case Type::Captured:
      break;
  }
  return std::exchange(captured_, {});
}

Value Interpreter::look_up(const Value& name, const Scope& scope) {
  const std::string_view word = name.string();
  for (const Scope* place = &scope; place; place = place->parent)
    if (const Value* value = place->variables.find(word)) return *value;
  if (word == "namespace")
    return function_of([this](const Arguments& arguments) { return new_namespace(arguments); });
  if (word == "strftime_now")
    return function_of([this](const Arguments& arguments) { return format_time(now_, arguments); });
  if (const Builtin global = find_global(word)) return bound_method(name, global);
  return Value::undefined(name);
}

Value Interpreter::collection(const Expression& expression, Scope& scope) {
  Collector all;
  for (const Expression& operand : expression.operands) all.add(evaluate(operand, scope));
  if (expression.type != Type::Dict)
    return all.take(expression.type == Type::Tuple ? Form::Tuple : Form::Plain);
  Pairs members;
  for (std::size_t at = 0; at < all.items().size(); at += 2)
    jinja::set_member(members, all.items()[at], all.items()[at + 1]);
  return Value(std::move(members));
}

Value Interpreter::access(const Expression& expression, Scope& scope) {
  const std::vector<Expression>& operands = expression.operands;
  const Value owner = evaluate(operands[0], scope);
  if (expression.type == Type::Attribute) return attribute_of(owner, expression.value);
  const Value key = evaluate(operands[1], scope);
  if (expression.type == Type::Slice) {
    const Value stop = evaluate(operands[2], scope);
    return slice_of(owner, key, stop, evaluate(operands[3], scope));
  }
  Value item = item_of(owner, key);
  // A loop over indices is at the item that it takes with its index.
  if (!pass_.watched && key.is_integer() && key == pass_.item) pass_.watched = position_of(item);
  return item;
}

Value Interpreter::binary(const Expression& expression, Scope& scope) {
  const Value left = evaluate(expression.operands[0], scope);
  if (expression.type == Type::Sign) {
    if (!left.is_number()) left.refuse("a number");
    return apply(Operator::Multiply, expression.value, left);
  }
  const Value right = evaluate(expression.operands[1], scope);
  line_ = expression.line;
  return apply(expression.operation, left, right);
}

bool Interpreter::chain(const Expression& expression, Scope& scope) {
  Value left = evaluate(expression.operands[0], scope);
  for (const Expression& link : std::span(expression.operands).subspan(1)) {
    Value right = evaluate(link, scope);
    if (!apply(link.operation, left, right).is_true()) return false;
    left = std::move(right);
  }
  return true;
}

Arguments Interpreter::arguments_of(const Expression& call, Scope& scope, Collector& unpacked,
                                    Charge& charge) {
  Arguments arguments;
  const auto add = [&](auto& all, auto... argument) {
    spend();
    charge.add(3 * sizeof(all[0]));
    all.emplace_back(std::move(argument)...);
  };
  for (const Expression& argument : std::span(call.operands).subspan(1)) {
    const Value value = evaluate(argument, scope);
    if (argument.type == Type::Keyword) {
      add(arguments.named, std::string_view(argument.value.string()), value);
    } else if (argument.type != Type::Unpacked) {
      add(arguments.positional, value);
    } else if (argument.value.is_true()) {
      unpacked.add(value);
      for (const auto& [name, member] : value.pairs())
        add(arguments.named, std::string_view(name.string()), member);
    } else {
      const Value items = items_of(value);
      for (const Value& item : items.list()) add(arguments.positional, item);
    }
  }
  return arguments;
}

Value Interpreter::invoke(const Expression& expression, Scope& scope, const Value& caller) {
  const Value subject = evaluate(expression.operands[0], scope);
  Collector unpacked;
  Charge charge;
  Arguments arguments = arguments_of(expression, scope, unpacked, charge);
  if (!caller.is_undefined()) arguments.named.emplace_back("caller", caller);

  line_ = expression.line;
  // As in Jinja, an unknown name is no fault in a branch that is not taken.
  if (expression.type == Type::Filter)
    return filter_named(expression.value.string())(subject, arguments);
  if (expression.type == Type::Test)
    return test_named(expression.value.string())(subject, arguments);
  Object* const function = object_of(subject);
  if (!function) refuse_call(expression.operands[0], subject);
  return function->call(arguments);
}

}  // namespace snug::jinja
