module;
#include <snug/plugin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cctype>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <format>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

module snug.plugins;

import :abi;

namespace snug {
namespace {

static_assert(piece_length == SNUG_PIECE_LENGTH && WeightLayout::most_states == SNUG_MOST_STATES);

/// In the order of the ABI's numbers.
constexpr std::array state_dtypes{DType::F32, DType::I8, DType::U8, DType::U16};

const snug_optimizer& calls_of(const Plugin& plugin) { return *entry_of(plugin).optimizer; }

snug_shape abi_shape(const Shape& shape) {
  return {reinterpret_cast<const std::uint64_t*>(shape.extents().data()), shape.extents().size()};
}

bool is_name(std::string_view name) {
  return !name.empty() && std::ranges::all_of(name, [](unsigned char letter) {
    return letter == '_' || (letter < 128 && std::isalnum(letter) != 0);
  });
}

Index checked_count(std::uint64_t count, std::string_view what) {
  if (count < 1 || count > INT32_MAX)
    throw InputError(std::format("{} is {}, outside 1 to {}", what, count, INT32_MAX));
  return static_cast<Index>(count);
}

/// Takes what `lay_out` declares. No exception may pass through the plugin, so it keeps the first.
struct Declaration : Explanation {
  WeightLayout layout;
  std::string fault;

  template <auto Member, class... Arguments>
  static void callback(void* host, Arguments... arguments) noexcept {
    auto& self = *static_cast<Declaration*>(static_cast<Explanation*>(host));
    try {
      if (self.fault.empty()) (self.*Member)(arguments...);
    } catch (const std::exception& error) {
      self.fault = error.what();
    }
  }

  void add_state(const snug_state* state) {
    if (!state || state->size < sizeof(snug_state) || !state->name || !is_name(state->name))
      throw InputError("a state needs a name of letters, digits and underscores");
    const auto refuse = [&](std::string_view why) {
      throw InputError(std::format(R"(the state "{}" {})", state->name, why));
    };
    if (std::ranges::count(layout.states, state->name, &WeightLayout::State::name) > 0)
      refuse("is added twice");
    if (layout.states.size() == WeightLayout::most_states)
      refuse(std::format("is one more than the limit of {}", WeightLayout::most_states));
    if (state->dtype >= state_dtypes.size()) refuse("has an unknown dtype");
    if (state->block > SNUG_PIECE_LENGTH || std::popcount(state->block) > 1)
      refuse(std::format("needs a block that is a power of two up to {}", piece_length));
    std::vector<Index> extents;
    if (state->block == 0)
      for (const std::uint64_t extent : std::span(state->shape.extents, state->shape.rank))
        extents.push_back(checked_count(extent, "an extent of a state"));
    layout.states.push_back({state->name, state_dtypes[state->dtype],
                             static_cast<Index>(state->block), Shape(extents)});
  }

  void ask_passes(std::uint64_t passes, std::uint64_t statistics) {
    if (passes > SNUG_MOST_PASSES)
      throw InputError(std::format("{} passes are more than {}", passes, SNUG_MOST_PASSES));
    layout.passes = static_cast<Index>(passes);
    layout.statistics = passes > 0 ? checked_count(statistics, "the number of statistics") : 0;
  }
};

using PieceCall = snug_status (*)(const void*, const snug_piece*);

void hand_over(const Plugin& plugin, PieceCall function, const void* self,
               const WeightPiece& piece) {
  if (function == nullptr) return;
  const WeightLayout& layout = *piece.layout;
  std::array<snug_state_values, WeightLayout::most_states> arrays;
  for (std::size_t index = 0; const WeightLayout::State& state : layout.states) {
    const Index count =
        state.is_whole() ? state.shape.elements() : divide_up(piece.elements.count, state.block);
    const auto dtype = std::ranges::find(state_dtypes, state.dtype) - state_dtypes.begin();
    arrays[index] = {piece.states[index], static_cast<std::uint64_t>(count),
                     static_cast<std::uint32_t>(dtype)};
    ++index;
  }
  Explanation reply;
  const auto given =
      reply.addressed(snug_piece{.pass = static_cast<std::uint32_t>(piece.pass),
                                 .update = static_cast<std::uint64_t>(piece.update),
                                 .learning_rate = piece.learning_rate,
                                 .weight_decay = piece.weight_decay,
                                 .shape = abi_shape(layout.shape),
                                 .first = static_cast<std::uint64_t>(piece.elements.first),
                                 .count = static_cast<std::uint64_t>(piece.elements.count),
                                 .gradient_scale = piece.gradient_scale,
                                 .gradient = piece.gradient,
                                 .weight = piece.weight,
                                 .state = arrays.data(),
                                 .state_count = layout.states.size(),
                                 .statistics = piece.statistics,
                                 .sums = piece.sums,
                                 .statistic_count = static_cast<std::uint64_t>(layout.statistics)});
  reply.check(plugin, call(plugin.name, function, self, &given));
}

}  // namespace

UpdateRule::UpdateRule(const Plugin& plugin, std::string_view options, Isa isa)
    : plugin_(loaded_for(plugin, isa)) {
  const snug_optimizer& calls = calls_of(plugin_);
  const AbiOptions values(plugin, options);
  Explanation reply;
  const auto setup = reply.addressed(snug_optimizer_setup{.options = values.get()});
  void* self = nullptr;
  reply.check(plugin, call(plugin.name, calls.create, &setup, &self));
  // The deleter is the plugin's code, so it keeps the library loaded.
  self_ = {self, [library = plugin_.entry, destroy = calls.destroy](void* own) { destroy(own); }};
}

WeightLayout UpdateRule::lay_out(const Shape& weight) const {
  const snug_optimizer& calls = calls_of(plugin_);
  Declaration declared{.layout = {weight}};
  const auto request = declared.addressed(
      snug_layout_request{.shape = abi_shape(weight),
                          .add_state = Declaration::callback<&Declaration::add_state>,
                          .ask_passes = Declaration::callback<&Declaration::ask_passes>});
  declared.check(plugin_, call(plugin_.name, calls.lay_out, self_.get(), &request));
  const WeightLayout& layout = declared.layout;
  if (declared.fault.empty() &&
      std::ranges::any_of(layout.states, &WeightLayout::State::is_whole) &&
      (layout.passes == 0 || calls.conclude == nullptr))
    declared.fault = "a whole state is written only by conclude, after a pass";
  if (!declared.fault.empty())
    throw InputError(std::format(R"(plugin "{}", for a weight of {}: {})", plugin_.name,
                                 to_string(weight), declared.fault));
  return layout;
}

void UpdateRule::measure(const WeightPiece& piece) const {
  hand_over(plugin_, calls_of(plugin_).measure, self_.get(), piece);
}

void UpdateRule::conclude(const WeightPiece& piece) const {
  hand_over(plugin_, calls_of(plugin_).conclude, self_.get(), piece);
}

void UpdateRule::update(const WeightPiece& piece) const {
  hand_over(plugin_, calls_of(plugin_).update, self_.get(), piece);
}

}  // namespace snug
