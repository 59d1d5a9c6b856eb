module;
#include <algorithm>
#include <cmath>
#include <compare>
#include <cstdint>
#include <format>
#include <string>
#include <string_view>
#include <vector>

module snug.jinja;

import :meter;
import :runtime;
import :strings;

namespace snug::jinja {
namespace {

[[noreturn]] void refuse_operands(std::string_view verb, const Value& left, const Value& right) {
  for (const Value* operand : {&left, &right})
    if (operand->is_undefined()) operand->refuse("a value");
  throw InputError(std::format("cannot {} {} and {}", verb, left.type_name(), right.type_name()));
}

bool is_sequence(const Value& value) {
  return value.is_list() && (value.form() == Form::Plain || value.form() == Form::Tuple);
}

bool are_alike(const Value& left, const Value& right) {
  return is_sequence(left) && is_sequence(right) && left.form() == right.form();
}

/// Returns whether it overflowed.
bool power_overflows(Index base, Index exponent, Index& result) {
  for (result = 1; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

Value on_integers(Operator operation, Index a, Index b) {
  Index result = 0;
  bool overflows = false;
  if (operation == Operator::Add) {
    overflows = __builtin_add_overflow(a, b, &result);
  } else if (operation == Operator::Subtract) {
    overflows = __builtin_sub_overflow(a, b, &result);
  } else if (operation == Operator::Power) {
    overflows = power_overflows(a, b, result);
  } else if (operation == Operator::Multiply || (b == -1 && operation == Operator::FloorDivide)) {
    overflows = __builtin_mul_overflow(a, b, &result);
  } else if (b != -1) {
    // Python rounds a quotient down, so a remainder has the divisor's sign.
    const Index borrow = a % b != 0 && (a < 0) != (b < 0) ? 1 : 0;
    result = operation == Operator::Modulo ? a % b + borrow * b : a / b - borrow;
  }
  if (overflows) throw InputError("integers of more than 64 bits are not supported");
  return result;
}

Value on_floats(Operator operation, double a, double b) {
  if (operation == Operator::Add) return a + b;
  if (operation == Operator::Subtract) return a - b;
  if (operation == Operator::Multiply) return a * b;
  if (operation == Operator::Divide) return a / b;
  if (operation == Operator::Power) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return operation == Operator::Modulo ? std::copysign(remainder, b)
                                       : std::round((a - remainder) / b);
}

Value on_numbers(Operator operation, const Value& left, const Value& right) {
  const bool divides = operation == Operator::Divide || operation == Operator::FloorDivide ||
                       operation == Operator::Modulo;
  if (divides && right.number() == 0) throw InputError("division by zero");
  const bool is_fraction =
      operation == Operator::Divide || (operation == Operator::Power && right.number() < 0);
  if (left.is_integer() && right.is_integer() && !is_fraction)
    return on_integers(operation, left.integer(), right.integer());
  return on_floats(operation, left.number(), right.number());
}

Value concatenated(const Value& left, const Value& right, Form form) {
  Writer out;
  write_text(out, left);
  write_text(out, right);
  return {out.take(), form};
}

Value sum(const Value& left, const Value& right) {
  if (left.is_string() && right.is_string()) {
    if (left.form() == Form::Markup || right.form() == Form::Markup)
      return concatenated(escaped(left), escaped(right), Form::Markup);
    return concatenated(left, right, Form::Plain);
  }
  if (!are_alike(left, right)) refuse_operands("add", left, right);
  Collector all;
  for (const Value* part : {&left, &right})
    for (const Value& item : part->list()) all.add(item);
  return all.take(left.form());
}

Value repeated(const Value& part, const Value& count) {
  if (!count.is_integer() || !(part.is_string() || is_sequence(part)))
    refuse_operands("multiply", part, count);
  if (part.is_string()) {
    Writer out;
    out.repeat(part.string(), count.integer());
    return {out.take(), part.form()};
  }
  Collector all;
  for (Index done = 0; done < count.integer() && !part.list().empty(); ++done)
    for (const Value& item : part.list()) all.add(item);
  return all.take(part.form());
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  if (left.is_number() && right.is_number()) return on_numbers(operation, left, right);
  if (operation == Operator::Add) return sum(left, right);
  if (operation == Operator::Multiply)
    return left.is_integer() ? repeated(right, left) : repeated(left, right);
  if (operation == Operator::Modulo && left.is_string())
    return percent_format(left.string(), right);
  refuse_operands("calculate with", left, right);
}

std::partial_ordering order(const Value& left, const Value& right) {
  spend();
  if (left.is_integer() && right.is_integer()) return left.integer() <=> right.integer();
  if (left.is_number() && right.is_number()) return left.number() <=> right.number();
  if (left.is_string() && right.is_string()) {
    spend_on(left.string());
    return left.string() <=> right.string();
  }
  if (!are_alike(left, right)) refuse_operands("compare", left, right);
  const auto [a, b] = std::ranges::mismatch(left.list(), right.list());
  if (a != left.list().end() && b != right.list().end()) return order(*a, *b);
  return left.list().size() <=> right.list().size();
}

}  // namespace

bool less(const Value& left, const Value& right) { return std::is_lt(order(left, right)); }

bool contains(const Value& container, const Value& item) {
  if (container.is_string()) return find_first(container.string(), item.string()) != npos;
  if (container.is_dict()) return member_of(container, item) != nullptr;
  const Value items = items_of(container);
  return std::ranges::find(items.list(), item) != items.list().end();
}

Value apply(Operator operation, const Value& left, const Value& right) {
  switch (operation) {
    case Operator::Concatenate:
      return concatenated(left, right, Form::Plain);
    case Operator::Equal:
      return left == right;
    case Operator::NotEqual:
      return left != right;
    case Operator::Less:
      return less(left, right);
    case Operator::LessEqual:
      return std::is_lteq(order(left, right));
    case Operator::Greater:
      return std::is_gt(order(left, right));
    case Operator::GreaterEqual:
      return std::is_gteq(order(left, right));
    case Operator::In:
      return contains(right, left);
    case Operator::NotIn:
      return !contains(right, left);
    default:
      return arithmetic(operation, left, right);
  }
}

}  // namespace snug::jinja
