#include <array>
#include <cstddef>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "samples.hpp"

namespace snug::data {
namespace {

using Rows = std::vector<std::vector<std::string>>;

Rows rows_of(CsvReader reader) {
  Rows rows;
  while (reader.next()) {
    EXPECT_TRUE(reader.row().well_quoted());
    rows.emplace_back();
    for (std::size_t i = 0; i < reader.row().cells(); ++i)
      rows.back().emplace_back(reader.row()[i]);
  }
  return rows;
}

// Long enough that quotes, line ends and surrogate pairs fall across the reader's pieces.
TEST(Csv, ReadsBackWhatWasWrittenInAnyEncoding) {
  constexpr std::array<std::string_view, 6> parts{"a", ",", "\"", "b\nc", "é", "😀"};
  constexpr std::array<std::string_view, 3> line_ends{"\n", "\r\n", "\r"};
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  Rows rows(30000);
  std::string text;
  for (auto& row : rows) {
    row.resize(1 + random() % 3);
    for (std::string& cell : row) {
      for (auto count = 1 + random() % 4; count > 0; --count)
        cell += parts[random() % parts.size()];
      text += csv_cell(cell);
      text += &cell == &row.back() ? line_ends[random() % line_ends.size()] : ",";
    }
  }
  std::u16string wide;
  for (const char byte : text) {
    if (byte == '\xC3') wide += u"é";
    if (byte == '\xF0') wide += u"😀";
    if ((byte & 0x80) == 0) wide += static_cast<char16_t>(byte);
  }

  for (const std::string& bytes : {text, "\xEF\xBB\xBF" + text, utf16(u"\uFEFF" + wide),
                                   utf16(u"\uFEFF" + wide, true), utf16(u"\n" + wide)}) {
    TextReader reader([rest = std::string_view(bytes)](std::span<char> into) mutable {
      const std::size_t count = rest.copy(into.data(), into.size());
      rest.remove_prefix(count);
      return count;
    });
    EXPECT_TRUE(rows_of(CsvReader(std::move(reader), ',')) == rows);
  }
}

TEST(Csv, KeepsNoMoreThanItsLimits) {
  const auto limited = [](std::string_view text) {
    return rows_of(CsvReader(TextReader(text), ',', {.cells = 2, .cell_bytes = 4}));
  };
  EXPECT_EQ(limited("1234,12345,6"), (Rows{{"1234", "1234...", ""}}));
  EXPECT_EQ(limited("\"1,\"\"234\",1        \n1      2"), (Rows{{"1,\"2...", "1"}, {"1   ..."}}));
}

TEST(Text, IsDecodedAlikeWhereverItIsCut) {
  const std::string bytes = "a\x93\xFA\x96\x7B\x8C\xEA.";
  for (std::size_t cut = 0; cut <= bytes.size(); ++cut) {
    Decoder decoder("SHIFT_JIS");
    const std::string start = decoder.decode(bytes.substr(0, cut), /*is_last=*/false);
    EXPECT_EQ(start + decoder.decode(bytes.substr(cut)), "a日本語.");
    EXPECT_FALSE(decoder.has_replaced());
  }
  EXPECT_ERROR(Decoder("UTF-9"), "is no encoding");
}

TEST(Text, ReplacesHalfASurrogatePair) {
  const std::u16string text{0xFEFF, 0xD83D, u'a', 0xDE00, u'b', 0xD83D};
  EXPECT_EQ(read_text(Workspace().write("t", utf16(text)), mib), "\uFFFDa\uFFFDb\uFFFD");
}

}  // namespace
}  // namespace snug::data
