// What Python and Jinja do with values. All of it throws InputError where they raise.
module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja:runtime;

import :meter;
import snug.jinja;

namespace snug::jinja {

using Kind = Value::Kind;
using Form = Value::Form;

struct Arguments {
  List positional;
  std::vector<std::pair<std::string_view, Value>> named;

  /// The value for each of these parameters; undefined where the call gave none.
  template <class... Names>
  std::array<Value, sizeof...(Names)> bind(Names... names) const {
    std::array<Value, sizeof...(Names)> values;
    bind_into(std::array<std::string_view, sizeof...(Names)>{names...}, values);
    return values;
  }
  void bind_into(std::span<const std::string_view> names, std::span<Value> values) const;
};

/// Whether an optional argument has a value.
inline bool given(const Value& value) { return !value.is_undefined() && !value.is_none(); }

/// A filter, a test or a method.
using Builtin = Value (*)(const Value& self, const Arguments& arguments);

/// These are null for an unknown name.
Builtin find_filter(std::string_view name);
Builtin find_list_filter(std::string_view name);
Builtin find_test(std::string_view name);
Builtin find_string_method(std::string_view name);
/// The same, with an error in place of null.
Builtin filter_named(std::string_view name);
Builtin test_named(std::string_view name);

/// A value that is not data: a namespace, a loop, a macro or a function.
class Object : public Value::Node {
 public:
  Object() { holds_object = true; }

  virtual std::string_view type_name() const = 0;
  virtual Value attribute(const Value& name) { return Value::undefined(name); }
  virtual bool is_callable() const { return false; }
  virtual Value call(const Arguments& arguments);

 private:
  Charge charge_{256};
};

inline Object* object_of(const Value& value) {
  return value.kind() == Kind::Object ? static_cast<Object*>(value.node()) : nullptr;
}

/// `function` as a method of `self`.
Value bound_method(const Value& self, Builtin function);

enum class Operator : std::uint8_t {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Concatenate,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  In,
  NotIn
};

Value apply(Operator operation, const Value& left, const Value& right);
bool less(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);

/// `value.name` prefers a method to a member, and `value[key]` a member to a method.
Value attribute_of(const Value& value, const Value& name);
Value item_of(const Value& value, const Value& key);
/// Null if the dict has no such key.
const Value* member_of(const Value& dict, const Value& key);
Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step);
Index length_of(const Value& value);
/// A list of what a loop over the value gives. It uses a generator up.
Value items_of(const Value& value);
/// The first of those items, which is all that it uses up.
std::optional<Value> first_item_of(const Value& value);
/// A generator's count of the items that it has given.
std::size_t& taken_from(const Value& generator);
/// A dict's members as tuples.
Value tuples_of(const Value& dict, Form form);
/// A dict, from the arguments of dict() or namespace().
Value dict_of(const Arguments& arguments);
/// Sets a key, as a dict's literal does.
void set_member(Pairs& members, const Value& key, const Value& value);

/// Python's str and repr.
void write_text(Writer& out, const Value& value);
void write_repr(Writer& out, const Value& value);
/// The string itself, or its str.
Value text_of(const Value& value);
/// Markup, with HTML's special characters escaped unless it was markup already.
Value escaped(const Value& value);
/// Python's json.dumps.
Value to_json(const Value& value, const Arguments& arguments);
/// Python's % and str.format.
Value percent_format(std::string_view format, const Value& values);
Value brace_format(const Value& format, const Arguments& arguments);

}  // namespace snug::jinja
