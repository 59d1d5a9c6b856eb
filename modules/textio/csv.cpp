module;
#include <algorithm>
#include <array>
#include <cstddef>
#include <functional>
#include <string>
#include <string_view>

module snug.textio;

namespace snug {
namespace {

// The last is the no-break space, which comes with text pasted from a web page.
constexpr std::array<std::string_view, 3> paddings{" ", "\t", "\xC2\xA0"};

std::string_view trim(std::string_view text) {
  // Nearly every cell begins and ends with visible ASCII.
  const auto visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (text.empty() || (visible(text.front()) && visible(text.back()))) return text;
  for (std::size_t before = 0; before != text.size();) {
    before = text.size();
    for (const std::string_view padding : paddings) {
      if (text.starts_with(padding)) text.remove_prefix(padding.size());
      if (text.ends_with(padding)) text.remove_suffix(padding.size());
    }
  }
  return text;
}

}  // namespace

bool CsvReader::next() {
  while (!text_.peek().empty()) {
    read_row();
    if (row_.filled_ > 0 || !row_.well_quoted_) return true;
  }
  return false;
}

bool CsvReader::stream_next(const OnPart& take, bool skips_spaces) {
  if (text_.peek().empty()) return false;
  row_ = {};
  row_.line_ = line_;
  bool is_quoted = false;
  const auto pass = [&](std::string_view part) {
    if (part.empty()) return;
    if (is_quoted || !trim(part).empty()) row_.filled_ = row_.cells_;
    take(row_.cells_ - 1, part);
  };
  do {
    ++row_.cells_;
    while (skips_spaces && text_.take(' ')) continue;
    is_quoted = text_.take('"');
    if (is_quoted) read_quoted(pass);
    for (std::string_view piece; !(piece = text_.peek()).empty() && !ends_cell(piece[0]);) {
      const std::string_view part(piece.begin(), std::ranges::find_if(piece, [&](char letter) {
                                    return ends_cell(letter);
                                  }));
      if (!is_quoted)
        pass(part);
      else if (!trim(part).empty())
        row_.well_quoted_ = false;
      text_.skip(part.size());
    }
  } while (text_.take(separator_));
  text_.take_line_end();
  ++line_;
  return true;
}

bool CsvReader::ends_cell(char letter) const {
  return letter == separator_ || letter == '\n' || letter == '\r' ||
         (separator_ == ' ' && letter == '\t');
}

void CsvReader::read_row() {
  row_.line_ = line_;
  row_.cells_ = row_.filled_ = 0;
  row_.well_quoted_ = true;
  row_.text_.clear();
  row_.ends_.clear();
  do {
    const std::string_view cell = trim(read_cell());
    if (++row_.cells_ <= limits_.cells) row_.ends_.push_back(row_.text_.append(cell).size());
    if (!cell.empty()) row_.filled_ = row_.cells_;
  } while (text_.take(separator_) || (separator_ == ' ' && text_.take('\t')));
  text_.take_line_end();
  ++line_;
}

std::string_view CsvReader::read_cell() {
  cell_.clear();
  while (text_.take(' ') || (separator_ != '\t' && text_.take('\t'))) continue;
  if (!text_.take('"')) return read_plain();
  read_quoted([this](std::string_view part) { keep(part); });
  quoted_.swap(cell_);
  cell_.clear();
  if (!trim(read_plain()).empty()) row_.well_quoted_ = false;
  return quoted_;
}

std::string_view CsvReader::read_plain() {
  while (true) {
    const std::string_view piece = text_.peek();
    const std::string_view part(
        piece.begin(), std::ranges::find_if(piece, [&](char letter) { return ends_cell(letter); }));
    text_.skip(part.size());
    const bool ended = part.size() < piece.size() || piece.empty();
    if (ended && cell_.empty() && part.size() <= limits_.cell_bytes) return part;
    keep(part);
    if (ended) return cell_;
  }
}

template <class Keep>
void CsvReader::read_quoted(const Keep& take) {
  for (std::string_view piece; !(piece = text_.peek()).empty();) {
    const std::string_view part(piece.begin(), std::ranges::find_if(piece, [](char letter) {
                                  return letter == '"' || letter == '\n' || letter == '\r';
                                }));
    take(part);
    text_.skip(part.size());
    if (text_.take_line_end()) {
      take("\n");
      ++line_;
    } else if (text_.take('"')) {
      if (!text_.take('"')) return;
      take("\"");
    }
  }
  row_.well_quoted_ = false;
}

void CsvReader::keep(std::string_view part) {
  if (cell_.size() > limits_.cell_bytes) return;
  const std::string_view kept = part.substr(0, limits_.cell_bytes - cell_.size());
  cell_ += kept;
  if (!trim(part.substr(kept.size())).empty()) cell_ += "...";
}

std::string csv_cell(std::string_view value) {
  if (value.find_first_of(",\"\r\n") == std::string_view::npos) return std::string(value);
  std::string cell = "\"";
  for (const char letter : value) cell.append(letter == '"' ? 2 : 1, letter);
  return cell + '"';
}

}  // namespace snug
