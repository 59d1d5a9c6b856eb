// Variables, loops and functions.
module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <functional>
#include <iterator>
#include <limits>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :interpreter;
import :meter;
import :runtime;

namespace snug::jinja {
namespace {

class Function final : public Object {
 public:
  explicit Function(std::function<Value(const Arguments&)> function)
      : function_(std::move(function)) {}

  std::string_view type_name() const override { return "function"; }
  bool is_callable() const override { return true; }
  Value call(const Arguments& arguments) override { return function_(arguments); }

 private:
  std::function<Value(const Arguments&)> function_;
};

}  // namespace

Value function_of(std::function<Value(const Arguments&)> function) {
  return {Kind::Object, std::make_shared<Function>(std::move(function))};
}

Value bound_method(const Value& self, Builtin function) {
  Value method = function_of(
      [self, function](const Arguments& arguments) { return function(self, arguments); });
  method.node()->height = self.node()->height;
  return method;
}

Value Object::call(const Arguments& /*arguments*/) {
  throw InputError(std::format("a {} cannot be called", type_name()));
}

void Arguments::bind_into(std::span<const std::string_view> names, std::span<Value> values) const {
  if (positional.size() > names.size())
    throw InputError(std::format("expected at most {} arguments, but found {}", names.size(),
                                 positional.size()));
  std::ranges::copy(positional, values.begin());
  for (const auto& [name, value] : named) {
    const auto found = std::ranges::find(names, name);
    if (found == names.end())
      throw InputError(std::format("the argument '{}' is not supported here", name));
    values[found - names.begin()] = value;
  }
}

std::size_t Variables::index_of(std::string_view name) const {
  spend(values_.size() * (16 + name.size()) / 128);
  return std::ranges::find(values_, name, &decltype(values_)::value_type::first) - values_.begin();
}

const Value* Variables::find(std::string_view name) const {
  const std::size_t at = index_of(name);
  return at < values_.size() ? &values_[at].second : nullptr;
}

void Variables::set(std::string_view name, Value value) {
  const std::size_t at = index_of(name);
  if (at == values_.size()) {
    charge_.add(2 * sizeof(values_[0]));
    values_.emplace_back(name, Value());
  }
  values_[at].second = std::move(value);
}

Value Namespace::attribute(const Value& name) {
  // The sandbox hides such names.
  const Value* member = name.string().starts_with('_') ? nullptr : members.find(name.string());
  return member ? *member : Value::undefined(name);
}

Loop::Loop(Value items, Condition condition, Recursion recursion, Index depth)
    : items_(std::move(items)),
      condition_(std::move(condition)),
      recursion_(std::move(recursion)),
      depth_(depth),
      is_filtered_(condition_) {
  height = items_.node()->height;
}

Value Loop::call(const Arguments& arguments) {
  if (!recursion_) throw InputError("only a recursive loop can be called");
  return recursion_(arguments.bind("iterable")[0]);
}

void Loop::finish() {
  condition_ = nullptr;
  recursion_ = nullptr;
}

bool Loop::reach(Index index) {
  while (condition_ && index >= std::ssize(known()) && tested_ < items_.list().size())
    if (const Value& item = items_.list()[tested_++]; condition_(item)) accepted_.add(item);
  return index >= 0 && index < std::ssize(known());
}

std::optional<Value> Loop::next() {
  spend();
  if (!reach(index_ + 1)) return std::nullopt;
  return known()[++index_];
}

Value Loop::attribute(const Value& name) {
  const std::string_view word = name.string();
  if (word == "index0") return index_;
  if (word == "index") return index_ + 1;
  if (word == "first") return index_ == 0;
  if (word == "last") return !reach(index_ + 1);
  if (word == "previtem" && reach(index_ - 1)) return known()[index_ - 1];
  if (word == "nextitem" && reach(index_ + 1)) return known()[index_ + 1];
  if (word == "depth0") return depth_;
  if (word == "depth") return depth_ + 1;
  if (word == "changed") throw InputError("loop.changed is not supported");
  if (word == "cycle")
    return function_of([index = static_cast<std::size_t>(index_)](const Arguments& arguments) {
      if (arguments.positional.empty()) throw InputError("loop.cycle needs items");
      return arguments.positional[index % arguments.positional.size()];
    });
  if (word != "length" && word != "revindex" && word != "revindex0") return Value::undefined(name);
  reach(std::numeric_limits<Index>::max());
  const Index length = std::ssize(known());
  if (word == "length") return length;
  return length - index_ - (word == "revindex" ? 0 : 1);
}

}  // namespace snug::jinja
