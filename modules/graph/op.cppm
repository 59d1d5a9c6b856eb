// An op is defined by a struct of its attributes, with these members. Any may be static.
//
//   OpTraits traits() const;
//   void run(const Call&) const;            its kernel
//   Demand demand(const Operands&) const;   unless it only moves memory
//   void gradient(Backward&) const;         if it has one
//   Pointwise pointwise(const Cpu&) const;  if that is all it computes, of one or two inputs
//   static Kernels kernels();               unless it has only `run`, on F32 operands
module;
#include <any>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

export module snug.graph:op;

import snug.core;
import :call;

export namespace snug {

/// Which of an op's operands that are not per sample its kernels can take in tiles.
enum class WeightTiles : std::uint8_t {
  None,
  Rows,      ///< of each matrix
  Elements,  ///< of all but scalars, each of which counts as a row
};

struct OpTraits {
  std::string name;
  std::vector<InPlace> in_place;  ///< a pair is ignored if the op was not given that input
  bool can_add = false;           ///< its kernels honour Call::adds
  bool can_fuse = false;          ///< its kernels honour Call::epilogue
  /// In bf16 it takes its activations as BF16, however they are stored.
  bool rounds_inputs = false;
  bool once = false;              ///< has a side effect that its outputs do not show
  bool mixes_samples = false;     ///< so a batch cannot be split without changing the result
  bool batch_statistics = false;  ///< mixes them to normalise each channel of its first input
  /// It adds a whole micro-batch's term to a gradient, so the split changes how that rounds.
  bool adds_micro_batches = false;
  /// Its kernels can take the vectors of its per-sample operands some at a time, as matrices. They
  /// then add to any other output.
  bool activation_tiles = false;
  WeightTiles weight_tiles = WeightTiles::None;
  /// A bit for each input and then each output that it needs whole all the same.
  std::uint64_t whole_operands = 0;

  bool needs_whole(std::size_t operand) const {
    return operand < 64 && (whole_operands >> operand & 1) != 0;
  }
};

/// The shapes and dtypes of an op's operands for a micro-batch. The views have no data.
struct Operands {
  const Cpu& cpu;
  Index samples;
  std::span<const TensorView> inputs;
  std::span<const TensorView> outputs;
};

/// What an op takes beyond its operands. None of it may grow as the micro-batch or its sequences
/// shrink.
struct Demand {
  double flops = 0;
  Bytes scratch = 0;
  /// Scratch for each thread, in a place that is that thread's in every op. Other scratch moves
  /// through the arena, and so from one core's cache to another's.
  Bytes thread_scratch = 0;
  Bytes library = 0;  ///< what oneDNN or a custom layer holds as it runs, outside the arena
  Bytes code = 0;     ///< a bound on the code that a library generated for it
  /// For the cost model alone: what set-up adds, or a quicker method saves.
  double extra_flops = 0;
  double product_flops = 0;  ///< those of `flops` that go at the rate of the Cpu's arithmetic
  Bytes packed_weight = 0;   ///< in which its kernel can keep a weight packed; see Call
  Index pieces = 0;          ///< that the threads share, if the work cannot be cut any finer
  Bytes tile_scratch = 0;    ///< that it adds if it takes its weights in tiles
};

/// The dtypes that a kernel takes for one operand.
using DTypes = bool (*)(DType);

namespace dtypes {
constexpr bool f32(DType dtype) { return dtype == DType::F32; }
constexpr bool i32(DType dtype) { return dtype == DType::I32; }
constexpr bool i64(DType dtype) { return dtype == DType::I64; }
constexpr bool floats(DType dtype) { return traits_of(dtype).is_float; }
constexpr bool floats_or_quantized(DType dtype) { return floats(dtype) || is_quantized(dtype); }
constexpr bool not_bf16(DType dtype) { return dtype != DType::BF16; }
}  // namespace dtypes

struct Kernel {
  void (*run)(const std::any& attributes, const Call& call);
  std::vector<DTypes> inputs;  ///< in either list, the last entry also stands for all later ones
  std::vector<DTypes> outputs;
};

/// The first that takes the operands' dtypes is bound.
using Kernels = std::vector<Kernel>;

template <class Attributes, auto Run = &Attributes::run>
Kernel kernel(std::vector<DTypes> inputs, std::vector<DTypes> outputs = {dtypes::f32}) {
  return {[]([[maybe_unused]] const std::any& attributes, const Call& call) {
            if constexpr (std::is_member_function_pointer_v<decltype(Run)>)
              (std::any_cast<const Attributes&>(attributes).*Run)(call);
            else
              Run(call);
          },
          std::move(inputs), std::move(outputs)};
}

class Backward;

/// One for each struct that defines an op. What the struct lacks is null.
struct OpDefinition {
  OpTraits (*traits)(const std::any&) = nullptr;
  Demand (*demand)(const std::any&, const Operands&) = nullptr;
  void (*gradient)(const std::any&, Backward&) = nullptr;
  Pointwise (*pointwise)(const std::any&, const Cpu&) = nullptr;
  Kernels kernels;

  template <class T>
  static OpDefinition of() {
    using std::any, std::any_cast;
    OpDefinition made;
    made.traits = [](const any& op) { return any_cast<const T&>(op).traits(); };
    if constexpr (requires { &T::demand; })
      made.demand = [](const any& op, const Operands& operands) {
        return any_cast<const T&>(op).demand(operands);
      };
    if constexpr (requires { &T::gradient; })
      made.gradient = [](const any& op, Backward& back) { any_cast<const T&>(op).gradient(back); };
    if constexpr (requires { &T::pointwise; })
      made.pointwise = [](const any& op, const Cpu& cpu) {
        return any_cast<const T&>(op).pointwise(cpu);
      };
    if constexpr (requires { T::kernels(); })
      made.kernels = T::kernels();
    else
      made.kernels = {kernel<T>({dtypes::f32})};
    return made;
  }
};

struct Op {
  template <class Attributes>
    requires requires { &Attributes::run; }
  Op(Attributes values) : attributes(std::move(values)) {
    static const OpDefinition shared = OpDefinition::of<Attributes>();
    definition = &shared;
  }

  OpTraits traits() const { return definition->traits(attributes); }
  Demand demand(const Operands& operands) const {
    return definition->demand ? definition->demand(attributes, operands) : Demand{};
  }

  const OpDefinition* definition = nullptr;
  std::any attributes;
};

}  // namespace snug
