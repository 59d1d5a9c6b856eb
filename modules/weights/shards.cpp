module;
#include <boost/json.hpp>
#include <filesystem>
#include <format>
#include <map>
#include <set>
#include <string>
#include <system_error>
#include <vector>

module snug.weights;

namespace snug::data {
namespace {

namespace fs = std::filesystem;
namespace json = boost::json;

constexpr Bytes largest_index = 32 * mib;
constexpr Index most_values = 500'000;  // one for each tensor

[[noreturn]] void refuse(const fs::path& index, const std::string& fault) {
  throw InputError(std::format(
      R"({} is no index of shards, which is JSON whose "weight_map" gives each tensor's file ({}))",
      index.string(), fault));
}

/// The shard that holds each tensor.
std::map<std::string, std::string> read_index(const fs::path& index) {
  const File file = File::open(index);
  try {
    require_size(file.size(), largest_index);
    require_json_values(text_of(file), most_values);
    json::parse_options lenient;
    lenient.allow_comments = lenient.allow_trailing_commas = true;
    return json::value_to<std::map<std::string, std::string>>(
        json::parse(read_text(index, largest_index), {}, lenient).at("weight_map"));
  } catch (const boost::system::system_error& error) {
    refuse(index, error.code().message());
  } catch (const InputError& error) {
    refuse(index, error.what());
  }
}

/// A shard goes by its name alone: in Hugging Face's cache, each is a link to a file elsewhere.
void require_beside(const fs::path& index, const std::string& file) {
  if (file.empty() || file == "." || file == ".." || file.find('/') != std::string::npos ||
      file.find('\0') != std::string::npos)
    throw InputError(std::format("{} names {}, which is not in its folder", index.string(),
                                 json::serialize(json::string_view(file))));
}

Safetensors open_shards(const fs::path& index) {
  std::map<std::string, Safetensors> shards;
  Safetensors all;
  for (const auto& [name, file] : read_index(index)) {
    require_beside(index, file);
    if (!shards.contains(file)) shards[file] = open_safetensors(index.parent_path() / file);
    if (!all.tensors.insert(shards[file].tensors.extract(name)).inserted)
      throw InputError(
          std::format(R"({} puts "{}" in {}, which lacks it)", index.string(), name, file));
  }
  return all;
}

}  // namespace

std::vector<std::string> shard_files(const fs::path& index) {
  std::set<std::string> files;
  for (const auto& [name, file] : read_index(index))
    if (files.insert(file).second) require_beside(index, file);
  return {files.begin(), files.end()};
}

Safetensors open_weights(const fs::path& path) {
  std::error_code absent;
  if (!fs::is_directory(path, absent))
    return path.extension() == ".json" ? open_shards(path) : open_safetensors(path);
  for (const char* name : {"model.safetensors", "model.safetensors.index.json"})
    if (fs::exists(path / name, absent)) return open_weights(path / name);
  throw InputError(path.string() +
                   " has neither model.safetensors nor model.safetensors.index.json; Snug reads no "
                   "other format of weights");
}

}  // namespace snug::data
