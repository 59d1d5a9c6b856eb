// Attributes, items and slices, and the methods of dicts and lists.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <iterator>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :meter;
import :runtime;
import :strings;

namespace snug::jinja {
namespace {

bool is_indexable(const Value& value) {
  return value.is_string() ||
         (value.is_list() && value.form() != Form::View && value.form() != Form::Generator);
}

Value column_of(const Value& dict, Value Pairs::value_type::* part) {
  Collector all;
  for (const auto& member : dict.pairs()) all.add(member.*part);
  return all.take(Form::View);
}

Value dict_get(const Value& self, const Arguments& arguments) {
  const auto [key, otherwise] = arguments.bind("key", "default");
  if (const Value* member = member_of(self, key)) return *member;
  return arguments.positional.size() > 1 ? otherwise : nullptr;
}

Value dict_items(const Value& self, const Arguments& /*arguments*/) {
  return tuples_of(self, Form::View);
}

Value dict_keys(const Value& self, const Arguments& /*arguments*/) { return items_of(self); }

Value dict_values(const Value& self, const Arguments& /*arguments*/) {
  return column_of(self, &Pairs::value_type::second);
}

Value copy(const Value& self, const Arguments& /*arguments*/) { return self; }

Value list_count(const Value& self, const Arguments& arguments) {
  return std::ranges::count(self.list(), arguments.bind("value")[0]);
}

Value list_index(const Value& self, const Arguments& arguments) {
  const auto found = std::ranges::find(self.list(), arguments.bind("value")[0]);
  if (found == self.list().end()) throw InputError("the value is not in the list");
  return found - self.list().begin();
}

Builtin find_method(const Value& value, std::string_view name) {
  if (value.is_string()) return find_string_method(name);
  if (name == "copy" && (value.is_dict() || value.is_list())) return copy;
  if (value.is_dict()) {
    if (name == "get") return dict_get;
    if (name == "items") return dict_items;
    if (name == "keys") return dict_keys;
    if (name == "values") return dict_values;
  } else if (is_indexable(value)) {
    if (name == "count") return list_count;
    if (name == "index") return list_index;
  }
  return nullptr;
}

/// The sandbox makes the methods that change a dict undefined, whatever members it has.
bool changes_a_dict(std::string_view name) {
  return name == "update" || name == "pop" || name == "popitem" || name == "clear" ||
         name == "setdefault";
}

/// Which items a slice takes.
struct Selection {
  Selection(Index size, const Value& from, const Value& to, const Value& by)
      : step(by.is_none() ? 1 : std::clamp(by.integer(), -size - 1, size + 1)) {
    if (step == 0) throw InputError("a slice's step must not be zero");
    const Index lowest = step > 0 ? 0 : -1;
    const auto place = [&](const Value& index, Index otherwise) {
      if (index.is_none()) return otherwise;
      return std::clamp(index.integer() + (index.integer() < 0 ? size : 0), lowest, size + lowest);
    };
    start = place(from, step > 0 ? 0 : size - 1);
    stop = place(to, step > 0 ? size : -1);
  }

  bool has(Index at) const { return step > 0 ? at < stop : at > stop; }

  Index step;
  Index start;
  Index stop;
};

Value slice_of_text(std::string_view text, const Selection& selection) {
  const std::size_t start = offset_of(text, selection.start + (selection.step > 0 ? 0 : 1));
  std::string_view rest = selection.step > 0 ? text.substr(start) : text.substr(0, start);
  if (selection.step == 1)
    return Value(rest.substr(0, offset_of(rest, selection.stop - selection.start)));
  Writer out;
  const Index direction = selection.step > 0 ? 1 : -1;
  for (Index at = selection.start; selection.has(at); at += direction) {
    spend();
    const std::string_view character = direction > 0 ? take_character(rest) : last_character(rest);
    if (direction < 0) rest.remove_suffix(character.size());
    if ((at - selection.start) % selection.step == 0) out << character;
  }
  return out.take();
}

}  // namespace

const Value* member_of(const Value& dict, const Value& key) {
  const auto found = std::ranges::find(dict.pairs(), key, &Pairs::value_type::first);
  return found == dict.pairs().end() ? nullptr : &found->second;
}

Value attribute_of(const Value& value, const Value& name) {
  if (value.is_undefined()) value.refuse("a value with attributes");
  if (Object* object = object_of(value)) return object->attribute(name);
  if (const Builtin method = find_method(value, name.string())) return bound_method(value, method);
  if (value.is_dict() && !changes_a_dict(name.string()))
    if (const Value* member = member_of(value, name)) return *member;
  return Value::undefined(name);
}

Value item_of(const Value& value, const Value& key) {
  if (value.is_undefined()) value.refuse("a value with items");
  if (value.is_dict())
    if (const Value* member = member_of(value, key)) return *member;
  if (key.is_string()) return attribute_of(value, key);
  if (!key.is_integer() || !is_indexable(value)) return {};
  const Index size = length_of(value);
  const Index at = key.integer() + (key.integer() < 0 ? size : 0);
  if (at < 0 || at >= size) return {};
  if (value.is_list()) return value.list()[at];
  const std::string_view text = value.string();
  return Value(first_character(text.substr(offset_of(text, at))));
}

Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (!is_indexable(value)) value.refuse("a list or a string to slice");
  const Selection selection(length_of(value), start, stop, step);
  if (value.is_string()) return slice_of_text(value.string(), selection);
  Collector all;
  for (Index at = selection.start; selection.has(at); at += selection.step)
    all.add(value.list()[at]);
  return all.take(value.form());
}

Index length_of(const Value& value) {
  if (value.is_undefined()) return 0;
  if (value.is_string()) return count_characters(value.string());
  if (value.is_dict()) return std::ssize(value.pairs());
  if (!value.is_list() || value.form() == Form::Generator) value.refuse("a value with a length");
  return std::ssize(value.list());
}

Value items_of(const Value& value) {
  if (value.is_list() && value.form() != Form::Generator) return value;
  if (value.is_dict()) return column_of(value, &Pairs::value_type::first);
  Collector all;
  if (value.is_list()) {
    const std::size_t taken = std::exchange(taken_from(value), value.list().size());
    for (const Value& item : std::span(value.list()).subspan(taken)) all.add(item);
  } else if (value.is_string()) {
    for (std::string_view rest = value.string(); !rest.empty();)
      all.add(Value(take_character(rest)));
  } else if (!value.is_undefined()) {
    value.refuse("a list, a dict or a string");
  }
  return all.take();
}

std::optional<Value> first_item_of(const Value& value) {
  if (value.is_string() && value.is_true()) return Value(first_character(value.string()));
  if (value.form() == Form::Generator && taken_from(value) < value.list().size())
    return value.list()[taken_from(value)++];
  const Value items = items_of(value);
  return items.list().empty() ? std::nullopt : std::optional(items.list().front());
}

Value tuples_of(const Value& dict, Form form) {
  Collector all;
  for (const auto& [key, value] : dict.pairs()) all.add({List{key, value}, Form::Tuple});
  return all.take(form);
}

}  // namespace snug::jinja
