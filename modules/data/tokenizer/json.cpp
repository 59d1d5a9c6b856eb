module;
#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.tokenizer;

import :json;

namespace snug::data::tokenization {
namespace {

using Kind = Json::Kind;

constexpr Bytes largest_file = 128 * mib;

class OutlineHandler final : public JsonHandler {
 public:
  OutlineHandler(const WantsKey& wants, const TakeItem& take) : wants_(wants), take_(take) {}

  Json root() && { return std::move(root_); }

  void on_key(std::string_view part, bool last) override {
    if (ignoring_) return;
    append(key_, part);
    ignoring_ = last && open_.size() == 1 && !wants_(key_);
    if (ignoring_) key_.clear();
  }

  void on_string(std::string_view part, bool last) override {
    if (!ignoring_) append(text_, part);
    if (last) on_scalar(Kind::String, 0);
  }

  void on_scalar(Kind kind, double number) override {
    if (ignoring_)
      ignoring_ = ignored_depth_ > 0;
    else
      add(start(kind, number));
  }

  void on_open(Kind kind) override {
    if (ignoring_) {
      ++ignored_depth_;
      return;
    }
    open_.push_back(start(kind));
    if (in_long_list()) held_before_item_ = held_;
  }

  void on_close() override {
    if (ignoring_) {
      ignoring_ = --ignored_depth_ > 0;
      return;
    }
    Json value = std::move(open_.back());
    open_.pop_back();
    add(std::move(value));
  }

  bool ignores_text() const override { return ignoring_; }

 private:
  static void append(std::string& text, std::string_view part) {
    if (std::ssize(text) + std::ssize(part) > mib)
      throw InputError("a string is longer than 1 MiB");
    text += part;
  }

  Json start(Kind kind, double number = 0) {
    if (!open_.empty() && open_.back().kind == Kind::Array) key_ = open_.back().key;
    held_ += Bytes{sizeof(Json)} + std::ssize(key_) + std::ssize(text_);
    if (held_ > 8 * mib) throw InputError("it is no tokenizer, or its settings take over 8 MiB");
    return {kind, std::exchange(key_, {}), std::exchange(text_, {}), number};
  }

  void add(Json value) {
    if (open_.empty()) {
      root_ = std::move(value);
    } else if (in_long_list()) {
      take_(open_.back(), value);
      held_ = held_before_item_;
    } else {
      open_.back().items.push_back(std::move(value));
    }
  }

  bool in_long_list() const {
    using namespace std::string_view_literals;
    return take_ && open_.size() == 3 && open_[1].key == "model"sv &&
           (open_[2].key == "vocab"sv || open_[2].key == "merges"sv);
  }

  const WantsKey& wants_;
  const TakeItem& take_;
  Json root_;
  std::vector<Json> open_;
  std::string key_;
  std::string text_;
  Bytes held_ = 0;
  Bytes held_before_item_ = 0;
  bool ignoring_ = false;  ///< in a member that is not wanted
  int ignored_depth_ = 0;
};

void expect(const Json& value, bool holds, std::string_view what) {
  if (!holds) throw InputError(std::format(R"("{}" must be {})", value.key, what));
}

}  // namespace

const Json& Json::operator[](std::string_view name) const {
  static const Json null;
  expect(*this, kind == Kind::Object, "an object");
  const auto found = std::ranges::find(items.rbegin(), items.rend(), name, &Json::key);
  return found == items.rend() ? null : *found;
}

const Json& Json::at(std::string_view name) const {
  const Json& member = (*this)[name];
  if (member.is_null()) throw InputError(std::format(R"("{}" lacks "{}")", key, name));
  return member;
}

const std::vector<Json>& Json::list() const {
  expect(*this, kind == Kind::Array, "a list");
  return items;
}

const std::string& Json::string() const {
  expect(*this, kind == Kind::String, "a string");
  return text;
}

bool Json::flag(bool if_null) const {
  expect(*this, kind == Kind::Bool || is_null(), "true or false");
  return is_null() ? if_null : number != 0;
}

std::optional<bool> Json::optional_flag() const {
  return is_null() ? std::nullopt : std::optional(flag());
}

Token Json::id() const {
  const bool whole = kind == Kind::Number && number == std::floor(number);
  expect(*this, whole && number >= 0 && number < 1 << 30, "an id: a whole number below 2^30");
  return static_cast<Token>(number);
}

Json read_outline(const File& file, const WantsKey& wants, const TakeItem& take) try {
  if (file.size() == 0) throw InputError("it is empty");
  require_size(file.size(), largest_file);
  OutlineHandler handler(wants, take);
  JsonParser(handler, {.comments = true}).read(text_of(file));
  return std::move(handler).root();
} catch (const JsonError& error) {
  throw InputError(
      std::format("line {}: this is not valid JSON in UTF-8 ({})", error.line, error.what()));
}

}  // namespace snug::data::tokenization
