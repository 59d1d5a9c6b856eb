// The files that a folder of data has.
module;
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

export module snug.folders;

export namespace snug::data {

/// Is told of each file or folder that is passed over, and why.
using OnLeftOut = std::function<void(const std::filesystem::path&, const std::string& reason)>;

/// Why a file or folder that is found in a folder is no part of the data, if it is none.
using Exclusion = std::function<std::optional<std::string>(const std::filesystem::path&)>;

/// The named files, and those under each folder in the byte order of their paths. Links are
/// followed, into each folder once. Hidden files are passed over without a word.
std::vector<std::string> files_in(std::span<const std::filesystem::path> paths,
                                  const Exclusion& exclusion, const OnLeftOut& left_out);

/// Two of the names of files or folders, if one is of a training split and one of a held-out split.
/// "train" may be a class too, but hardly beside "test".
std::optional<std::pair<std::string, std::string>> splits_among(std::span<const std::string> names);

}  // namespace snug::data
