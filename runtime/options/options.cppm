// What users write for planning, as plain structs. It needs no model, and so no kernels.
module;
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

export module snug.options;

export import snug.core;
import snug.json;

export namespace snug::config {

using Path = std::filesystem::path;

struct Train {
  std::optional<Index> steps;  ///< exactly one of these two
  std::optional<Index> epochs;
  Index batch = 32;
  std::optional<Index> validate_every;
  bool keeps_best = false;        ///< the weights with the lowest validation loss, and not the last
  std::optional<Index> patience;  ///< validations with no improvement, after which the run ends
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

/// The part of a run that says how batches are cut and memory is planned.
struct PlanOptions {
  Train train;
  Memory memory;
  Checkpointing checkpointing;
  Accumulation accumulation;
  std::vector<Path> plugins;
};

PlanOptions read_plan_options(const json::Field& root);
/// Checks a document's optional "version".
void check_version(const json::Field& root);

/// For the PyTorch adapters, which take the budget, the batch, the strategy, the schedule and the
/// plugins, and refuse every other key.
PlanOptions parse_adapter_run(std::string_view text);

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
