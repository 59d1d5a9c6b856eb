// Calls an optimizer on copies of each piece that lie between guards. Tiles, offload, threads and
// ranks change only where a piece lies, when it comes and who has it, so this covers them all.
module;
#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <format>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.commands;

import snug.kernels;
import snug.os;

namespace snug {
namespace {

constexpr Index updates = 3;
/// Longer than any weight here, so that an index into the whole weight lands in a guard.
constexpr Bytes guard_bytes = 64 * kib;

using Buffer = std::vector<std::byte>;

std::span<float> floats_of(std::span<std::byte> bytes) {
  return {reinterpret_cast<float*>(bytes.data()), bytes.size() / sizeof(float)};
}

bool is_all(std::span<const std::byte> bytes, std::byte value) {
  return bytes[0] == value && std::memcmp(bytes.data(), bytes.data() + 1, bytes.size() - 1) == 0;
}

/// What differs between runs, and must not change a bit.
struct Variation {
  bool reverses = false;     ///< the order of the pieces
  bool starts_anew = false;  ///< the plugin, for each call
  float gradient_scale = 1;  ///< a power of two
  std::byte guard{0x3B};
};

/// A copy of an operand for one call.
class Guarded {
 public:
  Guarded(std::string name, std::span<std::byte> home, bool is_writable, std::byte guard)
      : name_(std::move(name)),
        home_(home),
        is_writable_(is_writable),
        guard_(guard),
        space_(2 * guard_bytes + std::ssize(home)) {
    std::memset(space_.bytes().data(), std::to_integer<int>(guard), space_.bytes().size());
    std::ranges::copy(home, inside().begin());
  }

  std::span<std::byte> inside() const { return space_.bytes().subspan(guard_bytes, home_.size()); }

  void put_back(const std::string& call) const {
    const std::span all = space_.bytes();
    for (const auto side : {all.first(guard_bytes), all.subspan(guard_bytes + home_.size())})
      if (!is_all(side, guard_))
        throw InputError(std::format("{} writes outside its piece of {}", call, name_));
    if (!is_writable_ && !std::ranges::equal(inside(), home_))
      throw InputError(std::format("{} writes {}, which it may only read", call, name_));
    std::ranges::copy(inside(), home_.begin());
  }

 private:
  std::string name_;
  std::span<std::byte> home_;
  bool is_writable_;
  std::byte guard_;
  Arena space_;
};

/// A few updates of one weight.
class Trial {
 public:
  Trial(std::function<UpdateRule()> start, const Shape& shape, Variation variation)
      : start_(std::move(start)),
        rule_(start_()),
        layout_(rule_.lay_out(shape)),
        variation_(variation),
        weight_(normal(0, 1)) {
    for (const WeightLayout::State& state : layout_.states)
      states_.emplace_back(bytes_of(state.dtype, state.is_whole()
                                                     ? state.shape.elements()
                                                     : divide_up(shape.elements(), state.block)));
  }

  /// Returns the state, and last the weight.
  std::vector<Buffer> run() {
    for (update_ = 1; update_ <= updates; ++update_) {
      gradient_ = normal(update_, 1 / variation_.gradient_scale);
      statistics_ = Buffer(bytes_of(DType::F32, layout_.statistics));
      for (pass_ = 0; pass_ < layout_.passes; ++pass_) {
        measure();
        call(Call::Conclude, {});
      }
      for (const Slice piece : pieces()) call(Call::Update, piece);
    }
    if (!all_finite({weight_.data(), layout_.shape}))
      throw InputError("a weight of " + to_string(layout_.shape) + " does not stay finite");
    states_.push_back(std::move(weight_));
    return std::move(states_);
  }

 private:
  enum class Call : std::uint8_t { Measure, Conclude, Update };

  /// Some of it is zero, as in a row of an embedding that no sample used.
  Buffer normal(Index draw, float scale) const {
    Buffer values(bytes_of(DType::F32, layout_.shape.elements()));
    for (Index at = 0; float& value : floats_of(values)) {
      value = at / 512 % 4 == 1 ? 0 : scale * RandomKey(draw).fork(at).normal();
      ++at;
    }
    return values;
  }

  std::vector<Slice> pieces() const {
    std::vector<Slice> all;
    for (Index first = 0, count = layout_.shape.elements(); first < count; first += piece_length)
      all.push_back({first, std::min(piece_length, count - first)});
    if (variation_.reverses) std::ranges::reverse(all);
    return all;
  }

  void measure() {
    std::vector<Buffer> terms(pieces().size(), Buffer(statistics_.size()));
    for (const Slice piece : pieces()) {
      Buffer& own = terms[piece.first / piece_length];
      call(Call::Measure, piece, own);
      Buffer twice = own;
      call(Call::Measure, piece, twice);
      const float size = std::ranges::max(floats_of(own), {}, [](float x) { return std::abs(x); });
      const auto is_double = [&](float once, float again) {
        return std::abs(again - 2 * once) <= 1e-3F * std::abs(size);
      };
      if (!std::ranges::equal(floats_of(own), floats_of(twice), is_double))
        throw InputError("measure does something else to its sums than add to them");
    }
    const std::span total = floats_of(statistics_);
    for (Buffer& each : terms)
      std::ranges::transform(total, floats_of(each), total.begin(), std::plus{});
  }

  void call(Call kind, Slice elements, std::span<std::byte> sums = {}) {
    std::vector<Guarded> copies;
    const auto copy = [&](std::string name, std::span<std::byte> home, bool is_writable) {
      return copies.emplace_back(std::move(name), home, is_writable, variation_.guard).inside();
    };
    const auto part = [&](Buffer& whole, DType dtype = DType::F32, Index block = 1) {
      return std::span(whole).subspan(bytes_of(dtype, elements.first / block),
                                      bytes_of(dtype, divide_up(elements.count, block)));
    };
    WeightPiece piece{
        .layout = &layout_,
        .pass = pass_,
        .update = update_,
        .learning_rate = rule_.plugin().defaults.learning_rate,
        .weight_decay = 0.1,
        .gradient_scale = variation_.gradient_scale,
        .elements = elements,
        .gradient = floats_of(copy("the gradient", part(gradient_), false)).data(),
        .weight = floats_of(copy("the weight", part(weight_), kind == Call::Update)).data(),
        .statistics = floats_of(copy("the statistics", statistics_, kind == Call::Conclude)).data(),
        .sums = kind == Call::Measure ? floats_of(copy("the sums", sums, true)).data() : nullptr};
    for (std::size_t number = 0; number < states_.size(); ++number) {
      const auto& [name, dtype, block, shape] = layout_.states[number];
      piece.states[number] =
          copy("the state \"" + name + '"',
               block == 0 ? states_[number] : part(states_[number], dtype, block),
               kind == (block == 0 ? Call::Conclude : Call::Update))
              .data();
    }

    if (variation_.starts_anew) rule_ = start_();
    constexpr std::array members{&UpdateRule::measure, &UpdateRule::conclude, &UpdateRule::update};
    constexpr std::array names{"measure", "conclude", "update"};
    const auto index = static_cast<std::size_t>(kind);
    kernels::split({}, 1, 1, [&](kernels::Part) { (rule_.*members[index])(piece); });
    for (const Guarded& each : copies)
      each.put_back(std::format("for a weight of {}, {}", to_string(layout_.shape), names[index]));
  }

  std::function<UpdateRule()> start_;
  UpdateRule rule_;
  WeightLayout layout_;
  Variation variation_;
  Buffer weight_;
  Buffer gradient_;
  Buffer statistics_;
  std::vector<Buffer> states_;
  Index update_ = 0;
  Index pass_ = 0;
};

std::string bytes_for_each_weight(const UpdateRule& rule) {
  const WeightLayout layout = rule.lay_out({1024, 1024});
  Bytes bytes = 0;
  for (const auto& [name, dtype, block, shape] : layout.states)
    bytes += bytes_of(dtype, block == 0 ? shape.elements() : layout.shape.elements() / block);
  return std::format("{:.2f} bytes for each element of a {} matrix; passes before the update: {}",
                     static_cast<double>(bytes) / static_cast<double>(layout.shape.elements()),
                     to_string(layout.shape), layout.passes);
}

}  // namespace

bool check_pieces(const Plugin& plugin, const std::string& options, const Checker& check) {
  const std::array shapes{Shape{5}, Shape{4099}, Shape{37, 301}, Shape{3000, 1}, Shape{6, 4, 3, 3}};
  const auto outcomes = [&](Variation variation) {
    std::vector<std::vector<Buffer>> all;
    for (const Isa isa : kernels::supported_isas())
      for (const Shape& shape : shapes)
        all.push_back(
            Trial([&] { return UpdateRule(plugin, options, isa); }, shape, variation).run());
    return all;
  };
  std::vector<std::vector<Buffer>> usual;
  const auto same_bits = [&](const char* name, Variation variation, const char* fault) {
    return check(name, [&] {
      if (outcomes(variation) != usual) throw InputError(fault);
      return "";
    });
  };
  return check("declares its state",
               [&] { return bytes_for_each_weight({plugin, options, Isa::Baseline}); }) &&
         check("updates, and writes only its piece",
               [&] {
                 usual = outcomes({});
                 return std::format("on {} instruction sets", kernels::supported_isas().size());
               }) &&
         same_bits("keeps nothing but its state", {.starts_anew = true},
                   "a plugin that was just started gives another result") &&
         same_bits("reads only its piece", {.guard = std::byte{0xC1}},
                   "the result depends on what lies beside a piece") &&
         same_bits("pieces in any order, as tiles and shards bring them", {.reverses = true},
                   "the result depends on the order of the pieces") &&
         same_bits("scales the gradient", {.gradient_scale = 0.25F},
                   "it does not multiply the gradient by gradient_scale");
}

}  // namespace snug
