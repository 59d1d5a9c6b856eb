// The JSON files that users write, as plain structs. docs/reference/run-file.md is the reference.
module;
#include <array>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

export module snug.config;

export import snug.core;
export import snug.options;
export import :transformer;
import snug.json;
import snug.models;

export namespace snug::config {

using nn::Sequential;
using nn::Settings;

using nn::ModelTask;

/// What a model takes from its training data, and keeps with its weights. The columns and labels of
/// a table are a data::Preparation instead.
struct Schema {
  std::vector<std::string> labels;
  std::vector<std::string> text_columns;
  std::string target;
  // Of a sequential model that leaves them to the data.
  Shape input;
  Index outputs = 0;

  bool operator==(const Schema&) const = default;
};

std::string to_json(const Schema& schema);
/// Throws InputError if it is damaged.
Schema parse_schema(std::string_view text);

struct Model {
  std::variant<Sequential, Transformer> family;
  /// A safetensors file, an index of shards, or a folder that holds either.
  std::optional<Path> weights;
  /// Why `weights` names nothing, here or on the hub. That is an error only once they are read,
  /// since a run that resumes may do without them.
  std::optional<std::string> weights_fault;
  /// If the model is that of an output folder, the local folder of the base that it was trained on.
  std::optional<Path> trained_on;
  std::vector<std::string> freeze;
  std::optional<DType> quantize;  ///< of the frozen matrices
  bool freezes_statistics = false;
  Schema schema;

  /// Null for a sequential model.
  const Transformer* transformer() const;
  /// Whether it is a transformer for that.
  bool has_task(ModelTask task) const;
  bool takes_tokens() const;
  /// Its classes are not those of its starting weights, so its last layer starts from the seed.
  bool has_new_head() const;
  /// Takes its classes and sizes from there.
  void adopt(Schema given);
};

/// How to read a CSV file. What is not given is detected.
struct Columns {
  using Column = std::variant<std::string, Index>;

  std::vector<Column> targets;
  std::vector<Column> ignore;
  std::vector<std::string> texts;  ///< that a classifier or an embedding model reads
  std::optional<char> separator;
  std::optional<char> decimal;
  std::optional<bool> header;
};

struct Source {
  /// "csv" is a table of numbers, or for a transformer CsvRows.
  enum class Format : std::uint8_t { Npy, Idx, Csv, Text, Jsonl, Synthetic, Images, CsvRows };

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
  bool flips = false;
  bool crops = false;

  bool has_rows() const { return format == Format::Jsonl || format == Format::CsvRows; }
};

/// As a run file has it.
std::string name_of(Source::Format format);

struct Data {
  Source source;
  bool shuffle = true;
  std::optional<bool> standardize;  ///< none leaves it to the starting weights
  Index prefetch = 2;               ///< micro-batches
  bool pin_memory = false;
  std::optional<Source> validation;
  double held_out = 0;       ///< the fraction of `source` that validates instead
  std::optional<bool> chat;  ///< whether prompts go through the model's template; none is "auto"
  /// The time that the template is to print, in seconds. No key sets it; see keep_trained_chat.
  std::optional<std::int64_t> chat_time;

  bool validates() const { return validation.has_value() || held_out > 0; }
};

enum class Loss : std::uint8_t { CrossEntropy, Mse, BceWithLogits };

/// Auto is bf16 where the processor has instructions for it.
enum class Precision : std::uint8_t { Float32, Bf16, Auto };

/// See adopt_optimizer_defaults for a rate or a decay that the file leaves out.
struct Optimizer {
  enum class Schedule : std::uint8_t { Constant, Linear, Cosine };

  std::string type = "adamw";
  std::string options = "{}";  ///< of that plugin, with the keys that stand for some
  double lr = 1e-3;
  bool lr_is_default = true;
  std::optional<double> weight_decay;
  std::vector<std::string> no_decay;  ///< patterns of weights
  std::optional<double> clip_norm;
  Schedule schedule = Schedule::Constant;
  Index warmup_steps = 0;
  double warmup_fraction = 0;  ///< of the run's updates, in place of `warmup_steps`
  double min_lr = 0;
};

struct Output {
  std::optional<Path> dir;
  std::optional<Index> snapshot_every;  ///< updates
  double snapshot_minutes = 10;
  Index keep_snapshots = 3;
};

inline constexpr int most_threads = 256;

struct Run : PlanOptions {
  Path file;             ///< that it was read from; empty for a model folder alone
  std::string document;  ///< that file's JSON, with the overrides
  std::uint64_t seed = 0;
  std::optional<int> threads;
  Precision precision = Precision::Float32;
  Model model;
  Data data;
  Loss loss = Loss::CrossEntropy;
  Optimizer optimizer;
  Output output;
};

/// Each override is "a.b=VALUE". Throws InputError, naming the file and the key at fault.
Run load_run(const Path& file, std::span<const std::string> overrides = {});
/// The same for the text that the file is to have.
Run parse_run(std::string_view text, const Path& file, std::span<const std::string> overrides = {});
/// The override that gives a key this path, wherever the run file is.
std::string path_setting(const std::string& key, const Path& path);

/// An output folder may hold a run file. Its record tells what was run, whatever became of that.
inline constexpr const char* own_run_name = "run.json";
inline constexpr const char* record_name = "snug_run.json";
std::string record_of(const Run& run);
/// The text of the folder's own run file as it was last trained, if it was.
std::optional<std::string> trained_run_file(const Path& folder);

/// For using a model. `name` is a run file, an output folder, a model folder or a hub name. Unless
/// the run `reads_data`, an output folder needs no file outside it.
Run find_run(const Path& name, std::span<const std::string> overrides, bool reads_data);

/// What the model in a folder is for, as far as its config.json tells.
std::optional<ModelTask> usual_task(const Path& folder);

/// Throws InputError if it cannot be read, or is past the limit for a run file.
std::string read_run_file(const Path& file);

/// Which parts of a run file a host takes. It brings the others itself.
struct HostParts {
  bool model = true;
  bool data = false;
  bool loss = true;
  bool optimizer = true;
};

struct HostRun {
  Run run;                          ///< it has no end, unless its keys give one
  std::vector<std::string> unused;  ///< a sentence for each key that is given and has no effect
};

/// It needs no key but those of the model and the data. `file` is empty if the text has none.
HostRun parse_host_run(std::string_view text, const Path& file,
                       std::span<const std::string> overrides, HostParts parts);

/// What decides a run's result, apart from the contents of its files, as text by key. Defaults are
/// filled in, so two ways to write one run give the same. Snapshots store it.
Settings settings_of(const Run& run);

/// A setting, and its two values in quotes, or "absent".
struct Difference {
  std::string key;
  std::string first;
  std::string second;
};
std::vector<Difference> differences(const Settings& first, const Settings& second);

}  // namespace snug::config

namespace snug::config {

using json::Field;

/// A run that only applies its model, and so needs no data. Any that it has is for validation.
Run read_model_run(const Field& root);
Model read_model(const Field& model);
std::optional<DType> read_quantize(const Field& field);
std::optional<bool> read_chat(const Field& field);
void read_text_columns(const Field& data, const Model& model, Columns& columns);
Data read_data(const Field& data, const Model& model);

}  // namespace snug::config
