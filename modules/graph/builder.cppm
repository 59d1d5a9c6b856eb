module;
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

export module snug.graph:builder;

import snug.core;
import :op;

export namespace snug {

/// How a persistent tensor starts, unless a file gives it a value.
struct Init {
  enum class Law : std::uint8_t { Constant, Uniform, Normal };
  Law law = Law::Constant;
  float scale = 0;  ///< the value, the bound or the standard deviation
  float mean = 0;   ///< of a random law
};

struct ParameterGradient {
  TensorId parameter;
  TensorId gradient;
};

/// Says that a tensor is some rows of a larger one. All its tiles have that one's name.
struct Tile {
  Index first_row = 0;
  Index whole_rows = 0;
};

/// Says that a tensor is one rank's slice of some optimizer state, padded to the widest.
struct Shard {
  Shape whole;
  RankInfo rank_info;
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
    TensorKind kind = TensorKind::Activation;
    std::optional<TensorId> replaces;
    bool result = false;     ///< read after the program ends
    bool trainable = false;  ///< gets a gradient, as a parameter does unless it is frozen
    bool stored = false;     ///< belongs in the weights file
    Init init;
    std::vector<std::string> aliases;  ///< its other names in a weights file
    std::optional<Tile> tile;
    std::optional<Shard> shard;

    /// Before it was sharded.
    const Shape& full_shape() const { return shard ? shard->whole : type.shape; }
    Slice slice() const {
      return (shard ? shard->rank_info : RankInfo{}).slice_of(full_shape().elements());
    }
    Index first_row() const { return tile ? tile->first_row : 0; }
    bool persistent() const { return kind == TensorKind::Parameter || kind == TensorKind::State; }
  };

  /// Where the ops that are added next belong.
  struct Site {
    std::string scope;
    std::uint32_t layer = 0;
    Phase phase = Phase::Forward;
  };

  struct Node {
    std::string name;
    Site site;
    Op op;
    std::vector<TensorId> outputs;
  };

  struct Layer {
    std::string name;
    std::string type;
    Index parameters = 0;
  };

  explicit Graph(Cpu cpu) : cpu_(cpu) {}

  /// A graph with no ops, in which this one's persistent tensors come first and in the same order.
  Graph sibling() const;

  TensorId input(std::string name, TensorType type);
  /// These give the latest version of the tensor with that name, and make it if there is none: to
  /// share a weight is to use its name again.
  TensorId parameter(const std::string& name, const Shape& shape, Init init);
  /// A parameter in tiles of `tile_rows`, so that no op needs all of it.
  std::vector<TensorId> tiled_parameter(const std::string& name, const Shape& shape, Init init,
                                        Index tile_rows);
  TensorId buffer(const std::string& name, const Shape& shape, DType dtype, Init init);
  /// What only a snapshot holds. It starts as zeros.
  TensorId state(const std::string& name, const Shape& shape, std::optional<Tile> tile = {},
                 RankInfo rank_info = {});
  void alias(TensorId tensor, const std::string& name);

  void begin_layer(std::string name, std::string type);
  Site& site() { return site_; }

  /// Adds an op at the current site and returns its outputs.
  std::vector<TensorId> apply(Op op);
  /// The output that writes over `tensor`.
  Op::Output next_version(TensorId tensor) const;

  /// Merges each pointwise op into the op that feeds it, if both are in one layer and nothing else
  /// reads the value between them. No bit of a result changes. Gradient rules do not survive this,
  /// and neither do ids: it returns the new id of each tensor that is left.
  Table<TensorId, TensorId> fuse();

  const Cpu& cpu() const { return cpu_; }
  /// A copy, since adding a tensor moves the others.
  TensorType type(TensorId id) const { return tensors_[id].type; }
  Tensor& tensor(TensorId id) { return tensors_[id]; }
  Op& op(OpId id) { return nodes_[id].op; }
  const Table<TensorId, Tensor>& tensors() const { return tensors_; }
  const Table<OpId, Node>& nodes() const { return nodes_; }
  const std::vector<Layer>& layers() const { return layers_; }
  /// The first version of each parameter, buffer and piece of optimizer state.
  std::vector<TensorId> persistent_tensors() const;
  /// The same, with the tiles of each together.
  std::vector<WholeTensor> whole_tensors() const;
  /// The most that any op takes of something, for a micro-batch of `samples`.
  Bytes most(Bytes Demand::* need, Index samples) const;
  /// Of all threads together.
  Bytes thread_scratch_bytes(Index samples) const;

 private:
  TensorId persistent(Tensor tensor);
  TensorId weights(const std::string& name, const Shape& shape, Init init,
                   std::optional<Tile> tile);
  Table<TensorId, TensorId> remove_tensors(const Table<TensorId, bool>& removed);

  Cpu cpu_;
  Site site_;
  Table<TensorId, Tensor> tensors_;
  Table<OpId, Node> nodes_;
  std::vector<Layer> layers_;
  /// Of each persistent tensor, by name and first row.
  std::map<std::pair<std::string, Index>, TensorId> latest_;
};

}  // namespace snug
