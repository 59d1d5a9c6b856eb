// A model as Transformers has it, with what its folder says of its tokens and where its other files
// are.
module;
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

export module snug.config:transformer;

import snug.json;
import snug.models;
import snug.options;

export namespace snug::config {

/// A model's LoRA as PEFT's files have it.
struct Adapter {
  std::optional<Path> start;  ///< the weights of the adapter to start from
  /// The base's token table, if that adapter unties the head from it.
  std::optional<std::string> untied_table;
  std::string config;  ///< the text of adapter_config.json
  /// The weights that are saved beside the factors, by their names in the file.
  std::map<std::string, std::string> whole_weights;
};

/// How a plain prompt is given to a model.
enum class PromptLayout { Plain, Template, Alpaca };

struct Transformer : nn::Transformer {
  std::optional<Index> first_token;
  std::vector<Index> end_tokens;
  bool own_end_tokens = false;  ///< the run gave them, so they replace the tokenizer's too

  /// The whole text of each file that the output folder gets in place of a copy, by its name.
  std::map<std::string, std::string> rewritten;
  std::optional<Path> folder;
  std::optional<Path> tokenizer;  ///< none takes bytes as tokens
  Adapter adapter;                ///< if it has LoRA

  /// The classes of the head that its starting weights have. Empty if they have none.
  std::vector<std::string> stored_labels;
  Index longest_text = 0;  ///< in tokens, where sentence-transformers would cut one
};

// These amend `rewritten` with what only the tokenizer and the data can tell.

/// Makes Transformers stop generating at the token too.
void add_end_token(Transformer& model, Index token);
/// Names the tokenizer's eos_token, or none.
void set_eos_token(Transformer& model, const std::optional<std::string>& text);
/// Names the token that pads, for the model and for its tokenizer.
void set_pad_token(Transformer& model, Index token, const std::string& text);
/// Records the layout in which the model learned its prompts, or removes that record.
void record_layout(Transformer& model, std::optional<PromptLayout> layout);
/// Leaves out that the tokens are bytes.
void omit_bytes_mark(Transformer& model);

/// That record, in a model folder.
std::optional<PromptLayout> recorded_layout(const Path& folder);

}  // namespace snug::config

namespace snug::config {

inline constexpr Bytes largest_model_file = 16 * mib;

bool has_file(const Path& folder, const char* name);

/// Empty if the folder has no such file. An InputError names the file.
std::optional<json::LazyObject> read_model_file(const Path& folder, const char* name);

/// The tokenizer.json that text needs, whether or not it exists; none if tokens are bytes.
std::optional<Path> find_tokenizer(const std::optional<Path>& path,
                                   const std::optional<Path>& weights,
                                   const json::LazyObject& config, Index vocabulary);

/// Gives `model` the LoRA of a run's model `keys`. An adapter to start from may amend `config`.
/// `base` is what the adapter will name as its model.
void read_lora(const json::Field& keys, const std::optional<std::string>& base,
               json::LazyObject& config, Transformer& model);

/// That of the run, or else the one that the model's folder was saved for. None if nothing tells.
std::optional<nn::ModelTask> read_task(const json::Field& task, const json::LazyObject& config,
                                       const nn::Transformer& model);
/// `stored` is the folder's config, and `config` has the run's `own` keys too. Returns the labels
/// that those fix, if they do.
std::vector<std::string> read_classes(const json::LazyObject& stored,
                                      const json::LazyObject& config, const json::Field& own,
                                      Transformer& model);
void write_labels(Transformer& model, const std::vector<std::string>& labels);

/// Reads what sentence-transformers keeps in the `folder`, and has the output get the same.
void read_pooling(const std::optional<Path>& folder, Transformer& model);

/// Adds to `model.rewritten`. `config` is the folder's, with the run's `own` keys.
void describe_output(json::LazyObject config, const json::Field& own, Transformer& model);

}  // namespace snug::config
