// Models and adapters by their names on the Hugging Face hub. See docs/reference/hub.md.
module;
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

export module snug.hub;

import snug.core;
export import snug.os;

export namespace snug::hub {

/// The files that a caller needs.
enum class Part : std::uint8_t {
  Model,        ///< the next two
  Description,  ///< the config and the tokenizer
  Weights,
  Tokenizer,
  Adapter,
  Pooling,       ///< what sentence-transformers keeps beside a model
  Preprocessor,  ///< of images
};

struct Location {
  std::filesystem::path path;
  std::optional<std::string> name;  ///< on the hub, unless the path is the user's own
};

/// A local path that exists, or that cannot be a hub name, is returned as it is. A name gives its
/// folder in the Hugging Face cache, after any download. Throws InputError if that is not to be
/// had.
Location locate(const std::string& name_or_path, const std::filesystem::path& relative_to = {},
                Part part = Part::Model);

using ToolRunner = decltype(&run_tool);

/// Until this is called, only the cache is read: a library starts no process behind its host's
/// back.
void allow_downloads(ToolRunner runner);

}  // namespace snug::hub

namespace snug::hub {

inline constexpr const char* whole_weights = "model.safetensors";
inline constexpr const char* weights_index = "model.safetensors.index.json";
inline constexpr const char* adapter_weights = "adapter_model.safetensors";

/// One model's place in the cache, which other processes may be filling.
class Repository {
 public:
  explicit Repository(std::string name);

  const std::string& name() const { return name_; }
  const std::filesystem::path& cache() const { return cache_; }
  std::filesystem::path lock_folder() const { return cache_ / ".locks" / folder_.filename(); }
  /// The files of the main branch, if any has been fetched.
  std::optional<std::filesystem::path> snapshot() const;
  bool has(const std::string& file) const;
  /// The files of a part that are still to be fetched, as far as the cache tells.
  std::vector<std::string> missing(Part part) const;

 private:
  std::vector<std::string> missing_weights() const;
  std::vector<std::string> missing_tokenizer() const;
  /// Those of the files that the repository is not known to lack.
  std::vector<std::string> possible(std::vector<std::string> files) const;

  std::string name_;
  std::filesystem::path cache_;
  std::filesystem::path folder_;
};

/// Empty if it is not set.
std::string environment_variable(const char* name);

/// Runs `hf download`. Throws InputError with the reason if it fails.
void download(const Repository& repository, Part part, ToolRunner runner);

}  // namespace snug::hub
