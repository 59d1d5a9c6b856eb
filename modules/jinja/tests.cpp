// What may follow `is`.
module;
#include <format>
#include <map>
#include <string>
#include <string_view>

module snug.jinja;

import :runtime;

namespace snug::jinja {
namespace {

template <Kind... Kinds>
Value is_kind(const Value& value, const Arguments& /*arguments*/) {
  return ((value.kind() == Kinds) || ...);
}

Value is_defined(const Value& value, const Arguments& /*arguments*/) {
  return !value.is_undefined();
}

template <bool Wanted>
Value is_bool(const Value& value, const Arguments& /*arguments*/) {
  return value.kind() == Kind::Bool && value.is_true() == Wanted;
}

/// It has a length and items, as a dict and an undefined value also have.
Value is_sequence(const Value& value, const Arguments& /*arguments*/) {
  return value.is_undefined() || value.is_string() || value.is_dict() ||
         (value.is_list() && value.form() != Form::View && value.form() != Form::Generator);
}

Value is_callable(const Value& value, const Arguments& /*arguments*/) {
  return value.is_undefined() || (object_of(value) != nullptr && object_of(value)->is_callable());
}

Value is_escaped(const Value& value, const Arguments& /*arguments*/) {
  return value.form() == Form::Markup;
}

template <Operator Operation>
Value compares(const Value& value, const Arguments& arguments) {
  if (arguments.positional.size() != 1) throw InputError("the test takes one argument");
  return apply(Operation, value, arguments.positional[0]);
}

Value is_same(const Value& value, const Arguments& arguments) {
  const auto [other] = arguments.bind("other");
  return value.kind() == other.kind() && !value.is_undefined() && value.node() == other.node() &&
         value == other;
}

template <int Remainder>
Value has_parity(const Value& value, const Arguments& /*arguments*/) {
  return apply(Operator::Modulo, value, 2) == Remainder;
}

Value is_divisible(const Value& value, const Arguments& arguments) {
  return apply(Operator::Modulo, value, arguments.bind("num")[0]) == 0;
}

template <bool Upper>
Value has_case(const Value& value, const Arguments& arguments) {
  return find_string_method(Upper ? "isupper" : "islower")(text_of(value), arguments);
}

template <auto Find>
Value is_known(const Value& value, const Arguments& /*arguments*/) {
  return value.is_string() && Find(value.string()) != nullptr;
}

}  // namespace

Builtin find_test(std::string_view name) {
  using enum Operator;
  static const std::map<std::string_view, Builtin> tests{
      {"!=", compares<NotEqual>},
      {"<", compares<Less>},
      {"<=", compares<LessEqual>},
      {"==", compares<Equal>},
      {">", compares<Greater>},
      {">=", compares<GreaterEqual>},
      {"boolean", is_kind<Kind::Bool>},
      {"callable", is_callable},
      {"defined", is_defined},
      {"divisibleby", is_divisible},
      {"eq", compares<Equal>},
      {"equalto", compares<Equal>},
      {"escaped", is_escaped},
      {"even", has_parity<0>},
      {"false", is_bool<false>},
      {"filter", is_known<find_filter>},
      {"float", is_kind<Kind::Float>},
      {"ge", compares<GreaterEqual>},
      {"greaterthan", compares<Greater>},
      {"gt", compares<Greater>},
      {"in", compares<In>},
      {"integer", is_kind<Kind::Integer>},
      {"iterable", is_kind<Kind::Undefined, Kind::String, Kind::List, Kind::Dict>},
      {"le", compares<LessEqual>},
      {"lessthan", compares<Less>},
      {"lower", has_case<false>},
      {"lt", compares<Less>},
      {"mapping", is_kind<Kind::Dict>},
      {"ne", compares<NotEqual>},
      {"none", is_kind<Kind::None>},
      {"number", is_kind<Kind::Bool, Kind::Integer, Kind::Float>},
      {"odd", has_parity<1>},
      {"sameas", is_same},
      {"sequence", is_sequence},
      {"string", is_kind<Kind::String>},
      {"test", is_known<find_test>},
      {"true", is_bool<true>},
      {"undefined", is_kind<Kind::Undefined>},
      {"upper", has_case<true>}};
  const auto found = tests.find(name);
  return found == tests.end() ? nullptr : found->second;
}

Builtin test_named(std::string_view name) {
  const Builtin test = find_test(name);
  if (!test) throw InputError(std::format("the test '{:.32}' is not supported", name));
  return test;
}

}  // namespace snug::jinja
