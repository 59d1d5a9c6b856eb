// The JSON files that users write, as plain structs. docs/reference/run-file.md is the reference.
module;
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

export module snug.config;

export import snug.core;
export import :transformer;

export namespace snug::config {

enum class LayerType : std::uint8_t {
  Linear,
  Conv2d,
  Relu,
  Gelu,
  Silu,
  Tanh,
  Sigmoid,
  Flatten,
  LayerNorm,
  BatchNorm,
  GroupNorm,
  Dropout,
  MaxPool2d,
  AvgPool2d,
  GlobalAvgPool,
  Residual,
  Sum,  ///< these two take several inputs, so only a model built in C++ has them
  Concat,
};

/// One layer, after `repeat` is expanded. Each type reads the fields that it has keys for.
struct Layer {
  using Pair = std::array<Index, 2>;  ///< down, across

  LayerType type;
  std::string type_name;
  std::string origin;  ///< its key in the file, for messages
  Index out = 0;
  Index groups = 1;
  Index axis = 0;
  bool bias = true;
  float p = 0.5F;
  Pair kernel{1, 1};
  Pair stride{1, 1};
  Pair padding{0, 0};
  std::vector<Layer> layers;
  std::vector<Layer> shortcut;
  std::size_t shares_back = 0;  ///< how far before it stands the layer whose weights it uses
};

struct Sequential {
  Shape input;
  std::vector<Layer> layers;
};

struct Model {
  std::variant<Sequential, Transformer> family;
  /// A safetensors file, an index of shards, or a folder that holds either.
  std::optional<Path> weights;
  std::vector<std::string> freeze;
};

/// How to read a CSV file. What is not given is detected.
struct Columns {
  using Column = std::variant<std::string, Index>;

  std::vector<Column> targets;
  std::vector<Column> ignore;
  std::optional<char> separator;
  std::optional<char> decimal;
  std::optional<bool> header;
};

struct Source {
  enum class Format : std::uint8_t { Npy, Idx, Csv, Text, Jsonl, Synthetic };

  Format format = Format::Npy;
  Path inputs;
  Path targets;
  float scale = 1;
  std::vector<Path> paths;
  std::optional<Index> sequence;
  std::optional<std::string> encoding;
  bool truncate = false;
  Columns columns;
  Index samples = 0;
};

struct Data {
  Source source;
  bool shuffle = true;
  std::optional<bool> standardize;  ///< none leaves it to the starting weights
  Index prefetch = 2;               ///< micro-batches
  bool pin_memory = false;
  std::optional<Source> validation;
  double held_out = 0;  ///< the fraction of `source` that validates instead

  bool validates() const { return validation.has_value() || held_out > 0; }
};

enum class Loss : std::uint8_t { CrossEntropy, Mse, BceWithLogits };

struct Optimizer {
  enum class Type : std::uint8_t { Adamw, Sgd };
  enum class Schedule : std::uint8_t { Constant, Linear, Cosine };

  Type type = Type::Adamw;
  double lr = 1e-3;
  bool lr_is_default = true;
  double weight_decay = 0.01;
  double momentum = 0;
  std::array<double, 2> betas{0.9, 0.999};
  double eps = 1e-8;
  std::optional<double> clip_norm;
  Schedule schedule = Schedule::Constant;
  Index warmup_steps = 0;
  double min_lr = 0;
};

struct Train {
  std::optional<Index> steps;  ///< exactly one of these two
  std::optional<Index> epochs;
  Index batch = 32;
  std::optional<Index> validate_every;
};

struct Memory {
  std::optional<Bytes> budget;  ///< none for "auto"
  bool reuse = true;
  bool in_place = true;
  bool early_release = true;
  bool late_allocation = true;
  bool reorder = true;
  std::optional<bool> shard;  ///< none for "auto"
  std::optional<Path> offload_dir;
  std::optional<Bytes> offload_speed;  ///< each second
};

struct Checkpointing {
  std::optional<std::string> strategy;  ///< none for "auto"
  std::string options = "{}";           ///< a JSON object, which the plugin's host checks
  bool measure_costs = false;
};

struct Accumulation {
  enum class Scaling : std::uint8_t { None, Linear, Sqrt };

  std::string schedule = "constant";
  std::string options = "{}";
  std::optional<Index> micro_batch;  ///< none for "auto"
  bool mean = true;
  Scaling scale_lr = Scaling::None;
};

struct Output {
  std::optional<Path> dir;
  std::optional<Index> snapshot_every;  ///< updates
  double snapshot_minutes = 10;
  Index keep_snapshots = 3;
};

inline constexpr int most_threads = 256;

struct Run {
  Path file;  ///< that it was read from
  std::uint64_t seed = 0;
  std::optional<int> threads;
  Model model;
  Data data;
  Loss loss = Loss::CrossEntropy;
  Optimizer optimizer;
  Train train;
  Memory memory;
  Checkpointing checkpointing;
  Accumulation accumulation;
  std::vector<Path> plugins;
  Output output;
};

/// Each override is "a.b=VALUE". Throws InputError, naming the file and the key at fault.
Run load_run(const Path& file, std::span<const std::string> overrides = {});

/// Throws InputError if it cannot be read, or is past the limit for a run file.
std::string read_run_file(const Path& file);

/// A run for a host that brings its own data, and its own model unless it is `with_model`. It needs
/// no other key. `output` is not read, and of `data` only `sequence` and `standardize` are.
Run parse_embedded_run(std::string_view text, const Path& folder,
                       std::span<const std::string> overrides, bool with_model);

/// For the PyTorch adapters, which take the budget, the batch, the strategy, the schedule and the
/// plugins, and refuse every other key.
Run parse_adapter_run(std::string_view text);

/// One layer of a model that is built in C++. `origin` names it in messages.
Layer parse_layer(std::string_view text, const std::string& origin);

/// What decides a run's result, apart from the contents of its files, as text by key. Defaults are
/// filled in, so two ways to write one run give the same. Snapshots store it.
using Settings = std::map<std::string, std::string>;
Settings settings_of(const Run& run);

/// One node of a graph for `snug solve`.
struct Node {
  std::string name;
  Bytes size;
  double cost;
  std::vector<std::size_t> inputs;  ///< earlier nodes
};

std::vector<Node> parse_graph(std::string_view text);
std::vector<Node> load_graph(const Path& file);

}  // namespace snug::config
