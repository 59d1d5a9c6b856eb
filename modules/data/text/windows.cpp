module;
#include <algorithm>
#include <array>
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

template <class Stored>
DatasetPtr windows_of(Spool tokens, std::span<const std::string> files, const Field& input,
                      const Tokenizer& tokenizer, const EncodingName& encoding) {
  constexpr bool bytes = sizeof(Stored) == 1;
  for (const std::string& path : files)
    tokenizer.encode(open_plain_text(path, encoding), [&](Token token) {
      if (token >= input.ids)
        throw InputError(
            std::format("{} holds the {} {}, but the model's vocab_size is {}; {} needs {}", path,
                        bytes ? "byte" : "token", token, input.ids,
                        bytes ? "text as bytes" : "the tokenizer", tokenizer.size()));
      const auto stored = static_cast<Stored>(token);
      tokens.append(std::as_bytes(std::span(&stored, 1)));
    });
  return std::make_shared<Windows<Stored>>(std::move(tokens).finish(), input.shape.elements());
}

}  // namespace

DatasetPtr text_dataset(std::string name, std::span<const std::string> files,
                        const SampleFormat& format, const Tokenizer& tokenizer,
                        const EncodingName& encoding) {
  if (files.empty()) throw InputError("data.path holds no text file");
  const auto windows = tokenizer.is_bytes() ? windows_of<std::uint8_t> : windows_of<Token>;
  return windows(Spool(std::move(name)), files, format.input, tokenizer, encoding);
}

}  // namespace snug::data
