module;
#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <format>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :meter;
import :runtime;

namespace snug::jinja {
namespace {

template <class Contents>
struct Shared : Value::Node {
  explicit Shared(Contents all)
      : charge(sizeof(Shared) + allocation_overhead + all.capacity() * sizeof(all[0])),
        contents(std::move(all)) {}

  void holds(const Value& value) {
    height = std::max(height, 1 + (value.node() ? value.node()->height : 0));
    holds_object = holds_object || value.holds_object();
    if (height > limits::height)
      throw InputError(std::format("lists and dicts are nested more than {} deep", limits::height));
  }

  Charge charge;
  Contents contents;
};

struct SharedList : Shared<List> {
  using Shared::Shared;
  std::size_t taken = 0;
};

template <class Contents>
const Contents& contents_of(const Value& value) {
  return static_cast<const Shared<Contents>*>(value.node())->contents;
}

Pairs without_repeats(Dict members) {
  Pairs pairs;
  pairs.reserve(members.size());
  std::map<std::string_view, std::size_t> places;
  for (auto& [key, value] : members) {
    const auto [place, is_new] = places.try_emplace(key, pairs.size());
    if (is_new) pairs.emplace_back(key, Value());
    pairs[place->second].second = std::move(value);
  }
  return pairs;
}

bool same_members(const Value& left, const Value& right) {
  return left.pairs().size() == right.pairs().size() &&
         std::ranges::all_of(left.pairs(), [&](const auto& member) {
           const Value* other = member_of(right, member.first);
           return other && *other == member.second;
         });
}

}  // namespace

Value::Value(double real) : kind_(Kind::Float), integer_(std::bit_cast<std::int64_t>(real)) {}

Value::Value(std::string text, Form form) : kind_(Kind::String), form_(form) {
  spend_on(text);
  node_ = std::make_shared<Shared<std::string>>(std::move(text));
}

Value::Value(List items, Form form) : kind_(Kind::List), form_(form) {
  spend(items.size());
  auto shared = std::make_shared<SharedList>(std::move(items));
  for (const Value& item : shared->contents) shared->holds(item);
  node_ = std::move(shared);
}

Value::Value(Dict members) : Value(without_repeats(std::move(members))) {}

Value::Value(Pairs members) : kind_(Kind::Dict) {
  spend(members.size());
  auto shared = std::make_shared<Shared<Pairs>>(std::move(members));
  for (const auto& [key, value] : shared->contents) {
    shared->holds(key);
    shared->holds(value);
  }
  node_ = std::move(shared);
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is_string()) return !string().empty();
  if (is_list()) return form_ == Form::Generator || !list().empty();
  if (is_dict()) return !pairs().empty();
  return kind_ == Kind::Object;
}

std::int64_t Value::integer() const {
  if (!is_integer()) refuse("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is_integer() ? static_cast<double>(integer_) : std::bit_cast<double>(integer_);
}

const std::string& Value::string() const {
  if (!is_string()) refuse("a string");
  return contents_of<std::string>(*this);
}

const List& Value::list() const {
  if (!is_list()) refuse("a list");
  return contents_of<List>(*this);
}

const Pairs& Value::pairs() const {
  if (!is_dict()) refuse("a dict");
  return contents_of<Pairs>(*this);
}

const Value& Value::operator[](std::string_view key) const {
  static const Value absent;
  if (is_dict())
    for (const auto& [name, value] : pairs())
      if (name.is_string() && name.string() == key) return value;
  return absent;
}

bool Value::operator==(const Value& other) const {
  spend();
  if (is_integer() && other.is_integer()) return integer_ == other.integer_;
  if (is_number() && other.is_number()) return number() == other.number();
  if (kind_ != other.kind_) return false;
  if (is_undefined() || node_ == other.node_) return true;
  if (is_string()) {
    if (string().size() == other.string().size()) spend_on(string());
    return string() == other.string();
  }
  if (is_list()) return form_ == other.form_ && list() == other.list();
  return is_dict() && same_members(*this, other);
}

std::string_view Value::type_name() const {
  constexpr std::array kinds{"Undefined", "None", "bool", "int", "float", "str", "list", "dict"};
  constexpr std::array forms{"", "Markup", "tuple", "range", "dict view", "generator"};
  if (const Object* object = object_of(*this)) return object->type_name();
  return form_ == Form::Plain ? kinds.at(static_cast<std::size_t>(kind_))
                              : forms.at(static_cast<std::size_t>(form_));
}

void Value::refuse(std::string_view wanted) const {
  if (is_undefined() && node_)
    throw InputError(std::format("'{:.64}' is undefined", contents_of<std::string>(*this)));
  throw InputError(std::format("expected {}, but found {}", wanted, type_name()));
}

std::size_t& taken_from(const Value& generator) {
  return static_cast<SharedList*>(generator.node())->taken;
}

}  // namespace snug::jinja
