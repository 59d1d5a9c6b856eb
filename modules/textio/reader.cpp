module;
#include <array>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <fstream>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>

module snug.textio;

namespace snug {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t piece_bytes = 32768;
constexpr std::string_view utf8_mark = "\xEF\xBB\xBF";

struct Mark {
  std::string_view bytes;
  const char* encoding;
};

constexpr std::array<Mark, 4> marks{{{"\xFF\xFE\0\0"sv, "UTF-32LE"},
                                     {"\0\0\xFE\xFF"sv, "UTF-32BE"},
                                     {"\xFF\xFE", "UTF-16LE"},
                                     {"\xFE\xFF", "UTF-16BE"}}};

std::optional<Decoder> decoder_for(std::string_view start,
                                   const std::optional<std::string>& named) {
  if (start.starts_with(utf8_mark)) return std::nullopt;
  for (const auto& [bytes, encoding] : marks)
    if (start.starts_with(bytes)) return Decoder(encoding, bytes.size());
  if (named) return Decoder(*named);
  // Databases export UTF-16 without a mark. Its first letter then has a zero half.
  if (start.size() < 2 || (start[0] == '\0') == (start[1] == '\0')) return std::nullopt;
  return Decoder(start[0] == '\0' ? "UTF-16BE" : "UTF-16LE", 2);
}

}  // namespace

TextReader::TextReader(Source source, const std::optional<std::string>& encoding)
    : source_(std::move(source)) {
  refill();
  decoder_ = decoder_for(piece_, encoding);
  if (decoder_) piece_ = decoder_->decode(piece_, !source_);
  has_mark_ = piece_.starts_with(utf8_mark);
  if (has_mark_) at_ = utf8_mark.size();
}

void TextReader::refill() {
  at_ = 0;
  piece_.resize(piece_bytes);
  piece_.resize(source_(piece_));
  if (piece_.size() < piece_bytes) source_ = nullptr;
  if (decoder_) piece_ = decoder_->decode(piece_, !source_);
}

std::string read_text(const std::filesystem::path& path, Bytes most) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored))
    throw InputError(path.string() + " is a folder, not a file");
  std::ifstream file(path, std::ios::binary);
  if (!file)
    throw InputError("cannot open " + path.string() + ": " +
                     std::generic_category().message(errno));
  TextReader reader([&](std::span<char> into) {
    return static_cast<std::size_t>(file.read(into.data(), std::ssize(into)).gcount());
  });
  std::string text;
  in_context(path, [&] {
    std::error_code unknown;  // as of a pipe, which is refused once it has given too much
    if (const auto size = std::filesystem::file_size(path, unknown); !unknown)
      require_size(static_cast<Bytes>(size), most);
    for (std::string_view piece; !(piece = reader.peek()).empty(); reader.skip(piece.size())) {
      require_size(std::ssize(text) + std::ssize(piece), most);
      text += piece;
    }
  });
  return text;
}

}  // namespace snug
