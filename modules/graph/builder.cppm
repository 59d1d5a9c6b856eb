module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

export module snug.graph:builder;

import snug.core;
import :call;
import :op;

export namespace snug {

struct TensorType {
  Shape shape;
  DType dtype = DType::F32;
  bool per_sample = true;  ///< has one more axis in front, as long as the micro-batch
  bool is_pooled = false;  ///< stands for a whole sequence, so its first axis is no length

  Shape shape_for(Index samples) const { return per_sample ? shape.with_front(samples) : shape; }
  TensorView view(std::byte* data, Index samples) const {
    return {data, shape_for(samples), dtype};
  }
  TensorView view(std::byte* data, const StepContext& context) const {
    TensorView whole = view(data, context.samples);
    if (per_sample && !is_pooled && context.length) whole.shape[1] = *context.length;
    return whole;
  }
  Bytes bytes_for(Index samples) const { return view(nullptr, samples).bytes(); }
  bool operator==(const TensorType&) const = default;
};

/// How a persistent tensor starts, unless a file gives it a value.
struct Init {
  enum class Law : std::uint8_t { Constant, Uniform, Normal };
  Law law = Law::Constant;
  float scale = 0;                ///< the value, the bound or the standard deviation
  float mean = 0;                 ///< of a random law
  std::optional<Index> zero_row;  ///< of a table that is otherwise random
};

struct ParameterGradient {
  TensorId parameter;
  TensorId gradient;
};

/// Says that a tensor is one rank's slice of some optimizer state, padded to the widest.
struct Shard {
  Shape whole;
  RankInfo rank_info;
  Index block = 1;  ///< the elements of the weight for each of its own

  /// Of the values that go with a rank's slice of the weight.
  Slice slice_of(RankInfo owner) const;
};

/// The values that a quantised weight was made from. Files get these.
struct Original {
  DType dtype;
  std::unique_ptr<const Source> values;
};

/// A persistent tensor as files and users see it.
struct WholeTensor {
  Shape shape;
  std::vector<TensorId> tiles;  ///< in order; most have just one
};

class Graph {
 public:
  struct Tensor {
    std::string name;
    TensorType type;
    std::optional<TensorId> replaces;
    TensorKind kind = TensorKind::Activation;
    bool result = false;     ///< read after the program ends
    bool trainable = false;  ///< gets a gradient, as a parameter does unless it is frozen
    bool stored = false;     ///< belongs in the weights file
    Init init;
    std::vector<std::string> aliases;    ///< its other names in a weights file
    std::optional<Tile> tile;            ///< all of a weight's tiles have its name
    std::shared_ptr<const Shard> shard;  ///< null for most
    /// Of a frozen weight that an offloading plan reads from the model's own file.
    std::shared_ptr<const Source> source;
    std::shared_ptr<const Original> original;  ///< null unless it is quantised

    DType saved_dtype() const { return original ? original->dtype : type.dtype; }
    /// Before it was sharded.
    const Shape& full_shape() const { return shard ? shard->whole : type.shape; }
    Slice slice() const {
      return shard ? shard->slice_of(shard->rank_info) : Slice{0, type.shape.elements()};
    }
    Index first_row() const { return tile ? tile->first_row : 0; }
    /// Of the whole weight.
    Index first_element() const {
      return tile ? first_row() * full_shape().without_front().elements() : 0;
    }
    bool persistent() const { return kind == TensorKind::Parameter || kind == TensorKind::State; }
  };

  /// Where the ops that are added next belong.
  struct Site {
    std::string scope;
    std::uint32_t layer = 0;
    Phase phase = Phase::Forward;
  };

  struct Output {
    TensorType type;
    TensorKind kind = TensorKind::Activation;
    /// The input of which this is the next version. Such an op runs exactly once.
    std::optional<TensorId> replaces;
    std::string name;  ///< by default, that of the op
  };

  /// A pointwise op that is applied to the first output of another.
  struct Fused {
    enum class Operand : std::uint8_t { None, Left, Right };
    Op op;
    Operand operand;  ///< where it takes a second tensor, if it does
  };

  struct Node {
    static constexpr std::size_t longest_epilogue = 4;

    std::string name;  ///< "scope/op+fused"
    Op op;
    std::vector<TensorId> inputs;  ///< the op's own, and then those of its epilogue
    std::vector<TensorId> outputs;
    std::vector<Fused> epilogue;
    std::uint32_t layer = 0;
    Phase phase = Phase::Forward;

    std::size_t own_inputs() const {
      return inputs.size() - epilogue.size() +
             std::ranges::count(epilogue, Fused::Operand::None, &Fused::operand);
    }
  };

  struct Layer {
    std::string name;
    std::string type;
    Index parameters = 0;
  };

  explicit Graph(Cpu cpu) : cpu_(cpu) {}

  /// A graph with no ops, in which this one's persistent tensors come first and in the same order.
  Graph sibling(Cpu cpu) const;

  TensorId input(std::string name, TensorType type);
  /// These give the latest version of the tensor with that name, and make it if there is none: to
  /// share a weight is to use its name again.
  TensorId parameter(const std::string& name, const Shape& shape, Init init);
  /// A parameter in tiles of `tile_rows`, so that no op needs all of it.
  std::vector<TensorId> tiled_parameter(const std::string& name, const Shape& shape, Init init,
                                        Index tile_rows);
  TensorId buffer(const std::string& name, const Shape& shape, DType dtype, Init init);
  /// What only a snapshot holds. It starts as zeros.
  TensorId state(const std::string& name, const Shape& shape, DType dtype = DType::F32);
  /// The same, with a value for each `block` elements of a weight, or of this rank's slice of it.
  TensorId state_of(TensorId weight, const std::string& name, DType dtype, Index block,
                    RankInfo rank_info);
  void alias(TensorId tensor, const std::string& name);

  void begin_layer(std::string name, std::string type);
  Site& site() { return site_; }

  /// Adds an op at the current site and returns its outputs.
  std::vector<TensorId> apply(Op op, std::vector<TensorId> inputs, std::vector<Output> outputs);
  /// The same for an op with one output, an F32 activation that is pooled if the first input is.
  TensorId compute(Op op, std::vector<TensorId> inputs, const Shape& shape);
  /// The output that writes over `tensor`.
  Output next_version(TensorId tensor) const;
  /// Drops what is marked, to which the rest must not refer. Returns each other tensor's new id.
  Table<TensorId, TensorId> erase(const Table<OpId, bool>& nodes,
                                  const Table<TensorId, bool>& tensors);

  const Cpu& cpu() const { return cpu_; }
  /// A copy, since adding a tensor moves the others.
  TensorType type(TensorId id) const { return tensors_[id].type; }
  Tensor& tensor(TensorId id) { return tensors_[id]; }
  Node& node(OpId id) { return nodes_[id]; }
  const Table<TensorId, Tensor>& tensors() const { return tensors_; }
  const Table<OpId, Node>& nodes() const { return nodes_; }
  const std::vector<Layer>& layers() const { return layers_; }
  /// The first version of each parameter, buffer and piece of optimizer state.
  std::vector<TensorId> persistent_tensors() const;
  /// The same, with the tiles of each together.
  std::vector<WholeTensor> whole_tensors() const;
  /// A node's inputs and then its outputs, without data, for a micro-batch of `samples`.
  std::vector<TensorView> views(OpId id, Index samples) const;
  Demand demand(OpId id, Index samples) const;
  /// The most that any op takes of something, for a micro-batch of `samples`.
  Bytes most(Bytes Demand::* need, Index samples) const;
  /// Of all threads together.
  Bytes thread_scratch_bytes(Index samples) const;

 private:
  TensorId persistent(Tensor tensor);
  TensorId weights(const std::string& name, const Shape& shape, Init init,
                   std::optional<Tile> tile);

  Cpu cpu_;
  Site site_;
  Table<TensorId, Tensor> tensors_;
  Table<OpId, Node> nodes_;
  std::vector<Layer> layers_;
  /// Of each persistent tensor, by name and first row.
  std::map<std::pair<std::string, Index>, TensorId> latest_;
};

}  // namespace snug
