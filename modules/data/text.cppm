// Text files as people save them, and folders of them.
module;
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.data:text;

import snug.os;
import :dataset;
import :tokenizer;

export namespace snug::data {

/// The name of a text's encoding, for a file without a byte-order mark. None is UTF-8.
using EncodingName = std::optional<std::string>;

/// Is told of each file or folder that is passed over, and why.
using OnLeftOut = std::function<void(const std::filesystem::path&, const std::string& reason)>;

struct TextFile {
  std::string path;
  bool is_named = true;  ///< by the user, and not found in a folder
};

/// Why a file or folder that is found in a folder is no part of the data, if it is none.
using Exclusion = std::function<std::optional<std::string>(const std::filesystem::path&)>;

/// The named files, and those under each folder in the byte order of their paths. Links are
/// followed, into each folder once. Hidden files are passed over without a word.
std::vector<TextFile> text_files(std::span<const std::filesystem::path> paths,
                                 const Exclusion& exclusion, const OnLeftOut& left_out);

enum class LineEnds : std::uint8_t { LineFeeds, AsWritten };

/// A text as UTF-8, however it was packed and encoded. Throws InputError for a binary file, or one
/// that is not valid in its encoding.
File open_plain_text(const std::filesystem::path& path, const EncodingName& encoding = {},
                     LineEnds line_ends = LineEnds::LineFeeds);

/// For a file that was found in a folder.
bool is_binary_file(const std::filesystem::path& path, const EncodingName& encoding);

/// The files are encoded one by one. Their tokens make one stream, which is cut into consecutive
/// windows; each target is the next token. The data set does not keep the tokenizer.
DatasetPtr text_dataset(std::span<const TextFile> files, const SampleFormat& format,
                        const Tokenizer& tokenizer = {}, const EncodingName& encoding = {});

}  // namespace snug::data

namespace snug::data {

/// The file, unpacked; or, if its encoding is named, a copy in UTF-8.
File open_encoded(const std::filesystem::path& path, const EncodingName& encoding);

}  // namespace snug::data
