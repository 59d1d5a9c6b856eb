module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

module snug.text;

namespace snug::data {
namespace {

/// `Stored` is the type of a token in the file.
template <class Stored>
class Windows final : public Dataset {
 public:
  Windows(File tokens, Index length) : tokens_(std::move(tokens)), length_(length) {
    if (count_ <= length_)
      throw InputError(std::format("the text in {} has {} {}, but one sequence of {} needs {}",
                                   tokens_.name(), count_, token_bytes == 1 ? "bytes" : "tokens",
                                   length_, length_ + 1));
  }

  Index size() const override { return (count_ - 1) / length_; }

  void read(Index index, const TensorView& input, const TensorView& target) const override {
    read_window(index * length_, input.as<Token>());
    read_window(index * length_ + 1, target.as<Token>());
  }

 private:
  static constexpr Bytes token_bytes = sizeof(Stored);

  void read_window(Index first, Token* into) const {
    std::array<Stored, 4096> buffer;
    for (Index done = 0; done < length_; done += std::ssize(buffer)) {
      const auto chunk = std::span(buffer).first(std::min(std::ssize(buffer), length_ - done));
      tokens_.read((first + done) * token_bytes, std::as_writable_bytes(chunk));
      std::ranges::copy(chunk, into + done);
    }
  }

  File tokens_;
  Index count_ = tokens_.size() / token_bytes;
  Index length_;
};

[[noreturn]] void refuse_token(const File& file, Token token, Index vocabulary,
                               const Tokenizer& tokenizer) {
  const bool bytes = tokenizer.is_bytes();
  throw InputError(std::format("{} holds the {} {}, but the model's vocab_size is {}; {} needs {}",
                               file.name(), bytes ? "byte" : "token", token, vocabulary,
                               bytes ? "text as bytes" : "the tokenizer", tokenizer.size()));
}

template <class Stored>
DatasetPtr windows_of(std::span<const TextFile> files, const Field& input,
                      const Tokenizer& tokenizer, const EncodingName& encoding) {
  const std::filesystem::path first = files.front().path;
  Spool tokens(files.front().is_named ? first : first.parent_path());
  for (const TextFile& source : files) {
    const File file = open_plain_text(source.path, encoding);
    tokenizer.encode(file, [&](Token token) {
      if (token >= input.ids) refuse_token(file, token, input.ids, tokenizer);
      const auto stored = static_cast<Stored>(token);
      tokens.append(std::as_bytes(std::span(&stored, 1)));
    });
  }
  return std::make_shared<Windows<Stored>>(std::move(tokens).finish(), input.shape.elements());
}

}  // namespace

DatasetPtr text_dataset(std::span<const TextFile> files, const SampleFormat& format,
                        const Tokenizer& tokenizer, const EncodingName& encoding) {
  if (files.empty()) throw InputError("data.path holds no text file");
  const auto windows = tokenizer.is_bytes() ? windows_of<std::uint8_t> : windows_of<Token>;
  return windows(files, format.input, tokenizer, encoding);
}

}  // namespace snug::data
