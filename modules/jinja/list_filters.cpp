// The filters of lists and dicts.
module;
#include <algorithm>
#include <cstddef>
#include <iterator>
#include <map>
#include <numeric>
#include <optional>
#include <ranges>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :literals;
import :meter;
import :runtime;
import :strings;

namespace snug::jinja {
namespace {

/// Follows a path such as "function.name" or "0". With no path, it is the item itself.
/// `otherwise`, if given, stands for each step that is undefined.
Value follow(Value item, const Value& path, const Value& otherwise = {}) {
  const auto step = [&](const Value& key) {
    item = item_of(item, key);
    if (item.is_undefined() && given(otherwise)) item = otherwise;
  };
  if (!path.is_string()) {
    if (given(path)) step(path);
    return item;
  }
  for (const auto part : std::views::split(path.string(), '.')) {
    const std::string_view name(part.begin(), part.end());
    const bool is_index = !name.empty() && name.find_first_not_of("0123456789") == npos;
    step(is_index ? Value(*parse_integer(name, 10)) : Value(name));
  }
  return item;
}

/// What each item is compared by. Jinja ignores case unless it is told otherwise.
Value keys_of(const Value& items, const Value& path, const Value& case_sensitive) {
  if (path.is_string() && path.string().find(',') != npos)
    throw InputError("comparing by several attributes is not supported");
  Collector keys;
  for (const Value& item : items.list()) {
    const Value key = follow(item, path);
    keys.add(key.is_string() && !case_sensitive.is_true() ? to_lower(key.string()) : key);
  }
  return keys.take();
}

Value sorted(const Value& items, const Value& keys, bool reverse) {
  const Charge charge(2 * items.list().size() * sizeof(std::size_t));
  std::vector<std::size_t> order(items.list().size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) {
    const Value& first = keys.list()[reverse ? b : a];
    const Value& second = keys.list()[reverse ? a : b];
    if (first.kind() == Kind::Float && first != first)  // NOLINT(misc-redundant-expression)
      throw InputError("NaN cannot be sorted");
    return first != second && less(first, second);
  });
  Collector all;
  for (const std::size_t at : order) all.add(items.list()[at]);
  return all.take();
}

Value sort(const Value& value, const Arguments& arguments) {
  const auto [reverse, case_sensitive, path] =
      arguments.bind("reverse", "case_sensitive", "attribute");
  const Value items = items_of(value);
  return sorted(items, keys_of(items, path, case_sensitive), reverse.is_true());
}

Value dict_sort(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, by, reverse] = arguments.bind("case_sensitive", "by", "reverse");
  if (given(by) && by != "key" && by != "value")
    throw InputError("dictsort sorts by key or by value");
  const Value items = tuples_of(value, Form::Plain);
  return sorted(items, keys_of(items, by == "value" ? 1 : 0, case_sensitive), reverse.is_true());
}

Value unique(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  const Value items = items_of(value);
  const Value keys = keys_of(items, path, case_sensitive);
  Collector all;
  for (std::size_t at = 0; at < items.list().size(); ++at) {
    const auto here = keys.list().begin() + static_cast<std::ptrdiff_t>(at);
    if (std::find(keys.list().begin(), here, *here) == here) all.add(items.list()[at]);
  }
  return all.take(Form::Generator);
}

template <bool Greatest>
Value extreme(const Value& value, const Arguments& arguments) {
  const auto [case_sensitive, path] = arguments.bind("case_sensitive", "attribute");
  const Value items = items_of(value);
  const Value keys = keys_of(items, path, case_sensitive);
  if (items.list().empty()) return {};
  const auto best = Greatest ? std::ranges::max_element(keys.list(), less)
                             : std::ranges::min_element(keys.list(), less);
  return items.list()[best - keys.list().begin()];
}

/// The arguments but for the first `count`.
Arguments after(std::size_t count, const Arguments& arguments) {
  const auto skipped = static_cast<std::ptrdiff_t>(std::min(count, arguments.positional.size()));
  return {List(arguments.positional.begin() + skipped, arguments.positional.end()),
          arguments.named};
}

/// Jinja's map and select take anything that is false for an empty list.
Value items_or_none(const Value& value) { return items_of(value.is_true() ? value : Value()); }

Value map(const Value& value, const Arguments& arguments) {
  const Value items = items_or_none(value);
  Collector all;
  if (arguments.positional.empty()) {
    const auto [path, otherwise] = arguments.bind("attribute", "default");
    for (const Value& item : items.list()) all.add(follow(item, path, otherwise));
  } else {
    const Arguments rest = after(1, arguments);
    if (arguments.positional[0] == "map" && !rest.positional.empty())
      throw InputError("a map of a map of a filter is not supported");
    for (const Value& item : items.list())
      all.add(filter_named(arguments.positional[0].string())(item, rest));
  }
  return all.take(Form::Generator);
}

template <bool Keeps, bool ByAttribute>
Value select(const Value& value, const Arguments& arguments) {
  constexpr std::size_t name_at = ByAttribute ? 1 : 0;
  if (ByAttribute && arguments.positional.empty())
    throw InputError("the attribute's name is missing");
  const Value items = items_or_none(value);
  const Arguments rest = after(name_at + 1, arguments);
  Collector all;
  for (const Value& item : items.list()) {
    Value verdict = ByAttribute ? follow(item, arguments.positional[0]) : item;
    if (arguments.positional.size() > name_at)
      verdict = test_named(arguments.positional[name_at].string())(verdict, rest);
    spend();
    if (verdict.is_true() == Keeps) all.add(item);
  }
  return all.take(Form::Generator);
}

Value join(const Value& value, const Arguments& arguments) {
  const auto [between, path] = arguments.bind("d", "attribute");
  const Value items = items_of(value);
  const Value joint = text_of(between);
  Writer out;
  std::string_view separator;
  for (const Value& item : items.list())
    write_text(out << std::exchange(separator, joint.string()), follow(item, path));
  return out.take();
}

Value sum(const Value& value, const Arguments& arguments) {
  const auto [path, start] = arguments.bind("attribute", "start");
  const Value items = items_of(value);
  spend(items.list().size());
  Value total = given(start) ? start : 0;
  for (const Value& item : items.list()) total = apply(Operator::Add, total, follow(item, path));
  return total;
}

Value batch(const Value& value, const Arguments& arguments) {
  const auto [size, fill] = arguments.bind("linecount", "fill_with");
  if (size.integer() < 1) throw InputError("a batch needs at least one item");
  const Value items = items_of(value);
  Collector all;
  for (auto next = items.list().begin(); next != items.list().end();) {
    Collector row;
    while (std::ssize(row.items()) < size.integer() && (next != items.list().end() || given(fill)))
      row.add(next != items.list().end() ? *next++ : fill);
    all.add(row.take());
  }
  return all.take(Form::Generator);
}

Value list(const Value& value, const Arguments& /*arguments*/) {
  Value items = items_of(value);
  if (items.form() == Form::Plain) return items;
  Collector all;
  for (const Value& item : items.list()) all.add(item);
  return all.take();
}

Value reverse(const Value& value, const Arguments& /*arguments*/) {
  if (value.is_string()) return slice_of(value, nullptr, nullptr, -1);
  const Value items = items_of(value);
  Collector all;
  for (const Value& item : items.list() | std::views::reverse) all.add(item);
  return all.take(value.form() == Form::Generator ? Form::Plain : Form::Generator);
}

Value first(const Value& value, const Arguments& /*arguments*/) {
  return first_item_of(value).value_or(Value());
}

Value last(const Value& value, const Arguments& /*arguments*/) {
  if (value.is_string()) return item_of(value, -1);
  if (value.form() == Form::Generator) value.refuse("a list");
  const Value items = items_of(value);
  return items.list().empty() ? Value() : items.list().back();
}

Value length(const Value& value, const Arguments& /*arguments*/) { return length_of(value); }

Value items(const Value& value, const Arguments& /*arguments*/) {
  return value.is_undefined() ? Value(List(), Form::Generator) : tuples_of(value, Form::Generator);
}

}  // namespace

Builtin find_list_filter(std::string_view name) {
  static const std::map<std::string_view, Builtin> filters{{"batch", batch},
                                                           {"count", length},
                                                           {"dictsort", dict_sort},
                                                           {"first", first},
                                                           {"items", items},
                                                           {"join", join},
                                                           {"last", last},
                                                           {"length", length},
                                                           {"list", list},
                                                           {"map", map},
                                                           {"max", extreme<true>},
                                                           {"min", extreme<false>},
                                                           {"reject", select<false, false>},
                                                           {"rejectattr", select<false, true>},
                                                           {"reverse", reverse},
                                                           {"select", select<true, false>},
                                                           {"selectattr", select<true, true>},
                                                           {"sort", sort},
                                                           {"sum", sum},
                                                           {"unique", unique}};
  const auto found = filters.find(name);
  return found == filters.end() ? nullptr : found->second;
}

}  // namespace snug::jinja
