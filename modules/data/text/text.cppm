// Data sets of text: files and rows.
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

/// The files are encoded one by one. Their tokens make one stream, which is cut into consecutive
/// windows; each target is the next token. The data set does not keep the tokenizer. Messages call
/// the stream `name`.
DatasetPtr text_dataset(std::string name, std::span<const std::string> files,
                        const SampleFormat& format, const Tokenizer& tokenizer = {},
                        const EncodingName& encoding = {});

}  // namespace snug::data
