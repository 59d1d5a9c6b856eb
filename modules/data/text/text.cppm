// Data sets of text: files, folders of them, and rows.
module;
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

export module snug.text;

export import snug.chat;
export import snug.dataset;
export import snug.streams;
export import snug.tokenizer;
export import :rows;
export import :texts;

export namespace snug::data {

/// Is told of each file or folder that is passed over, and why.
using OnLeftOut = std::function<void(const std::filesystem::path&, const std::string& reason)>;

/// Why a file or folder that is found in a folder is no part of the data, if it is none.
using Exclusion = std::function<std::optional<std::string>(const std::filesystem::path&)>;

/// The named files, and those under each folder in the byte order of their paths. Links are
/// followed, into each folder once. Hidden files are passed over without a word.
std::vector<std::string> text_files(std::span<const std::filesystem::path> paths,
                                    const Exclusion& exclusion, const OnLeftOut& left_out);

/// The files are encoded one by one. Their tokens make one stream, which is cut into consecutive
/// windows; each target is the next token. The data set does not keep the tokenizer. Messages call
/// the stream `name`.
DatasetPtr text_dataset(std::string name, std::span<const std::string> files,
                        const SampleFormat& format, const Tokenizer& tokenizer = {},
                        const EncodingName& encoding = {});

}  // namespace snug::data
