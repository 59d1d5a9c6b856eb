// An optimizer in C++: one class of array expressions. Header-only.
#pragma once

#include <snug/plugin.hpp>
#include <snug/view.hpp>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace snug::sdk {

/// The values that an option may take: from `least`, and below `limit`.
struct Range {
  double least;
  double limit;
  const char* words;
};

inline constexpr double unlimited = std::numeric_limits<double>::infinity();
inline constexpr Range fraction{0, 1, "at least 0 and below 1"};
inline constexpr Range not_negative{0, unlimited, "at least 0"};
inline constexpr Range positive{std::numeric_limits<double>::min(), unlimited, "above 0"};

/// Throws BadOptions, which names the option `key`, unless the value is a number in the range.
inline double number_of(const snug_value& value, std::string_view key, Range range) {
  if ((value.type != SNUG_NUMBER && value.type != SNUG_INTEGER) || value.number < range.least ||
      value.number >= range.limit)
    throw BadOptions('"' + std::string(key) + "\" takes numbers that are " + range.words);
  return value.number;
}

class Options {
 public:
  explicit Options(const snug_value& object) : object_(object) {}

  const snug_value& operator[](std::string_view key) const { return member(object_, key); }
  double number(std::string_view key, Range range) const {
    return number_of((*this)[key], key, range);
  }
  /// Of an option that is a list of two.
  std::array<double, 2> pair(std::string_view key, Range range) const {
    const auto list = items((*this)[key]);
    if (list.size() != 2) throw BadOptions('"' + std::string(key) + "\" must have two numbers");
    return {number_of(*list[0], key, range), number_of(*list[1], key, range)};
  }

 private:
  const snug_value& object_;
};

namespace detail {

template <class T>
constexpr std::uint32_t dtype_of() {
  if constexpr (std::is_same_v<T, std::int8_t>) return SNUG_STATE_INT8;
  if constexpr (std::is_same_v<T, std::uint8_t>) return SNUG_STATE_UINT8;
  if constexpr (std::is_same_v<T, std::uint16_t>) return SNUG_STATE_UINT16;
  static_assert(std::is_same_v<T, float> || std::is_same_v<T, std::int8_t> ||
                    std::is_same_v<T, std::uint8_t> || std::is_same_v<T, std::uint16_t>,
                "a state holds float, int8_t, uint8_t or uint16_t");
  return SNUG_STATE_FLOAT32;
}

[[noreturn, gnu::noinline]] inline void refuse_state(std::size_t number, const char* why) {
  throw std::out_of_range("state " + std::to_string(number) + ' ' + why);
}

}  // namespace detail

using Shape = std::span<const std::uint64_t>;

/// Takes what one weight needs. States are numbered from 0 as they are added.
class Layout {
 public:
  explicit Layout(const snug_layout_request& request) : request_(request) {}

  Shape shape() const { return {request_.shape.extents, request_.shape.rank}; }
  /// One value for each `block` elements of the weight.
  template <class T = float>
  void add_state(const char* name, std::uint64_t block = 1) const {
    add({sizeof(snug_state), detail::dtype_of<T>(), name, block, {}});
  }
  template <class T = float>
  void add_whole_state(const char* name, Shape extents) const {
    add({sizeof(snug_state), detail::dtype_of<T>(), name, 0, {extents.data(), extents.size()}});
  }
  template <class T = float>
  void add_whole_state(const char* name, std::initializer_list<std::uint64_t> extents) const {
    add_whole_state<T>(name, Shape(extents));
  }
  void ask_passes(std::uint64_t passes, std::uint64_t statistics) const {
    request_.ask_passes(request_.host, passes, statistics);
  }

 private:
  void add(const snug_state& state) const { request_.add_state(request_.host, &state); }

  const snug_layout_request& request_;
};

/// A snug_piece, whose fields plugin.h explains.
class Piece {
 public:
  explicit Piece(const snug_piece& piece) : piece_(piece) {}

  std::uint64_t update() const { return piece_.update; }
  std::uint32_t pass() const { return piece_.pass; }
  double learning_rate() const { return piece_.learning_rate; }
  double weight_decay() const { return piece_.weight_decay; }
  Shape shape() const { return {piece_.shape.extents, piece_.shape.rank}; }
  std::size_t first() const { return piece_.first; }
  std::size_t size() const { return piece_.count; }

  /// An expression: the batch's gradient, after any clipping.
  auto gradient() const { return View(piece_.gradient, size()) * float{piece_.gradient_scale}; }
  View<float> weight() const { return {piece_.weight, size()}; }
  template <class T = float>
  View<T> state(std::size_t number) const {
    if (number >= piece_.state_count) detail::refuse_state(number, "was not added");
    if (piece_.state[number].dtype != detail::dtype_of<T>())
      detail::refuse_state(number, "is read as another type than it was added with");
    return {static_cast<T*>(piece_.state[number].data), piece_.state[number].count};
  }
  View<float> statistics() const { return {piece_.statistics, piece_.statistic_count}; }
  View<float> sums() const {
    if (piece_.sums == nullptr) throw std::out_of_range("only measure has sums");
    return {piece_.sums, piece_.statistic_count};
  }
  /// Room for values in between, as long as the piece. There are four.
  View<float> scratch(std::size_t number) const { return {scratch_.at(number).data(), size()}; }

  /// Where the piece meets one row of the weight, which runs along its last axis.
  struct Row {
    std::size_t number;
    std::size_t first_column;
    std::size_t offset;  ///< in the piece
    std::size_t size;

    template <class T>
    View<T> of(const View<T>& whole_piece) const {
      return whole_piece.part(offset, size);
    }
  };

  void for_each_row(const auto& visit) const {
    const std::size_t width = shape().empty() ? 1 : shape().back();
    for (Row row{first() / width, first() % width, 0, 0}; row.offset < size();
         row = {row.number + 1, 0, row.offset + row.size, 0}) {
      row.size = std::min(width - row.first_column, size() - row.offset);
      visit(row);
    }
  }

 private:
  const snug_piece& piece_;
  alignas(64) mutable std::array<std::array<float, SNUG_PIECE_LENGTH>, 4> scratch_;
};

/// What a run gets if its file does not say.
struct Defaults {
  double learning_rate = 1e-3;
  double weight_decay = 0;
  /// Where all of a pretrained transformer trains.
  double fine_tuning_rate = learning_rate / 20;
};

/// `Rule` is constructed from Options, and has these members:
///
///     void lay_out(const Layout&) const;
///     void update(const Piece&) const;
///     void measure(const Piece&) const;    // optional
///     void conclude(const Piece&) const;   // optional
template <class Rule>
class Optimizer : public detail::Description {
 public:
  Optimizer(const char* name, const char* description, std::initializer_list<Option> options = {},
            Defaults defaults = {})
      : Description(name, description, options, &calls_),
        calls_{.size = sizeof(snug_optimizer),
               .learning_rate = defaults.learning_rate,
               .fine_tuning_rate = defaults.fine_tuning_rate,
               .weight_decay = defaults.weight_decay,
               .create = create,
               .destroy = [](void* self) { delete static_cast<Rule*>(self); },
               .lay_out = call<&Rule::lay_out, Layout>,
               .update = call<&Rule::update, Piece>,
               .measure = nullptr,
               .conclude = nullptr} {
    // By name, so that a member with the wrong signature fails to compile rather than go uncalled.
    if constexpr (requires { &Rule::measure; }) calls_.measure = call<&Rule::measure, Piece>;
    if constexpr (requires { &Rule::conclude; }) calls_.conclude = call<&Rule::conclude, Piece>;
  }

 private:
  static snug_status create(const snug_optimizer_setup* setup, void** self) noexcept {
    return detail::guarded(*setup, [&] {
      *self = std::make_unique<Rule>(Options(*setup->options)).release();
      return SNUG_OK;
    });
  }

  template <auto Member, class Argument, class Request>
  [[gnu::flatten]] static snug_status call(const void* self, const Request* request) noexcept {
    return detail::guarded(*request, [&] {
      const Argument argument(*request);
      if constexpr (std::is_member_function_pointer_v<decltype(Member)>)
        (static_cast<const Rule*>(self)->*Member)(argument);
      else
        Member(argument);
      return SNUG_OK;
    });
  }

  snug_optimizer calls_;
};

}  // namespace snug::sdk
