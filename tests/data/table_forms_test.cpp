// The forms in which people save a table: each gives the clean file's result, or a message.
#include <format>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"

namespace snug::data {
namespace {

using testing::ElementsAre;

std::string read(std::string_view text, TableOptions options = {}) {
  if (options.targets.empty()) options.targets = {-1};
  return read_table(text, options, classes(2, 2));
}

constexpr std::string_view clean = "1.5 -2 > 1; 3 4000.25 > 0";

TEST(TableForms, GiveTheCleanResult) {
  for (const std::string& text : std::vector<std::string>{
           "x,y,kind\n1.5,-2,thé\n3,4000.25,café\n",
           "x,y,kind\r\n1.5,-2,thé\r3,4000.25,café",
           "\xEF\xBB\xBFx;y;kind\n1,5;-2;thé\n3;4000,25;café\n",
           "x\ty\tkind\n1,5\t-2\tthé\n3\t4.000,25\tcafé\n",
           "x|y|kind\n1.5|-2|thé\n3|4'000.25|café\n",
           "  x   y kind\n1.5  -2 thé\n  3\t4000.25 café \n",
           "x,y,kind\n\"1,5\",-2,thé\n3,\"4\u202F000,25\",café\n",
           "\"x\",\"y\",\"kind\"\n\"1.5\",\"-2\",\"thé\"\n\"3\",\"4,000.25\",\"café\"\n",
           " x , y , KIND \n +1.5 , −2 , thé\n3e0,\t4.00025E+03,café\u00A0\n",
           // NOLINTNEXTLINE(bugprone-suspicious-missing-comma): the break ends an escape.
           "x;y;kind\r\n1,5;-2;th\xE9\r\n3;4\xA0"
           "000,25;caf\xE9\r\n",
           "x,y,kind\n1.5,-2,the\u0301\n3,4000.25,cafe\u0301\n",
           utf16(u"\uFEFFx\ty\tkind\r\n1.5\t-2\tthé\r\n3\t4000.25\tcafé\r\n"),
           "sep=;\nx;y;kind\n1.5;-2;thé\n3;4000.25;café\n",
           "\n\nx,y,kind\n\n1.5,-2,thé\n  \n,,\n3,4000.25,café\n,,\n",
           "Drinks, 2024\nRows,2\n\nx,y,kind\n1.5,-2,thé\n3,4000.25,café\n",
           "Drinks;;\nSize;;Other\nx;y;kind\n1,5;-2;thé\n3;4000,25;café\n",
           "x,y,kind,,\n1.5,-2,thé,,\n3,4000.25,café\n",
           "x,,y,kind\n1.5,,-2,thé\n3,,4000.25,café\n",
           ",x,y,kind\n0,1.5,-2,thé\n1,3,4000.25,café\n",
           ",Unnamed: 0,x,y,kind\n0,0,1.5,-2,thé\n1,1,3,4000.25,café\n",
       })
    for (const ColumnRef& target : {ColumnRef(" Kind"), ColumnRef(-1)}) {
      SCOPED_TRACE(text);
      const Table table = table_of(text, {.targets = {target}}, classes(2, 2));
      EXPECT_EQ(contents(*table.dataset, classes(2, 2)), clean);
      EXPECT_THAT(table.schema.inputs, ElementsAre("x", "y"));
      EXPECT_THAT(table.schema.labels, ElementsAre("café", "thé"));
    }
}

TEST(TableForms, LettersOfAnyScriptHaveOneSpelling) {
  const Table table = table_of("x,ԱՆՈՒՆ\n1,\u1112\u1161\u11AB\n2,한\n3,e\u0302\u0301\n4,ế\n",
                               {.targets = {"անուն"}}, classes(1, 2));
  EXPECT_THAT(table.schema.labels, ElementsAre("ế", "한"));
  EXPECT_EQ(read("1,2,Maße\n3,4,Masse"), "1 2 > 1; 3 4 > 0");
}

TEST(TableForms, MayNameTheirEncoding) {
  const auto labels = [](const char* text, const char* encoding) {
    return table_of(text, {.targets = {"y"}, .encoding = encoding}, classes(1, 2)).schema.labels;
  };
  EXPECT_THAT(labels("x,y\n1,\xE4\xE0\n", "windows-1251"), ElementsAre("да"));
  EXPECT_THAT(labels("\xEF\xBB\xBFx,y\n1,да\n", "windows-1251"), ElementsAre("да"));
  EXPECT_ERROR(labels("x,y\n1,\xE4\xE0\n", "utf-8"), "line 2 is not valid utf-8");
}

TEST(TableForms, NeedNoHeader) {
  for (const char* text : {"1.5,-2,b\n3,4000.25,a", "1,5;-2;1;\n3;4000,25;0;\n",
                           "sep=|\r\n1.5|-2|1\r\n3|4000.25|0", "1.5e0 -2 1.0\n3 4000.25 0.0\n"})
    EXPECT_EQ(read(text), clean) << text;
  EXPECT_TRUE(table_of("1,2,0", {.targets = {2}}, classes(2, 2)).schema.inputs.empty());
  EXPECT_EQ(read("1.5:-2:b\n3:4000.25:a", {.separator = ':'}), clean);
  EXPECT_EQ(read("True,false,a"), "1 0 > 0");
}

TEST(TableForms, MayBeGzipped) {
  using namespace std::string_view_literals;
  EXPECT_EQ(
      read("\x1F\x8B\x08\x00\x00\x00\x00\x00\x02\x03\x33\xD4\x33\xD5\xD1\x35\xD2\x49\xE2\x32"
           "\xD6\x31\x31\x30\x30\xD0\x33\x32\xD5\x49\x04\x00\xAD\xB1\x9F\xAC\x14\x00\x00\x00"sv),
      clean);
}

TEST(TableForms, RandomTablesReadTheSameInEveryDialect) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const auto one_of = [&](std::string_view letters) { return letters[random() % letters.size()]; };
  for (int trial = 0; trial < 300; ++trial) {
    const Index width = 1 + static_cast<Index>(random() % 4);
    const char separator = one_of(",;\t|");
    const char decimal = one_of(".,");
    const bool header = one_of("yn") == 'y';
    const bool quoted = separator == decimal || one_of("ynn") == 'y';
    const std::string line_end = std::string(random() % 2, separator) + one_of("\r\n");
    const auto cell = [&](const std::string& value) { return quoted ? '"' + value + '"' : value; };

    std::string text = header && one_of("yn") == 'y' ? "A title" + line_end : "";
    for (Index i = 0; header && i <= width; ++i)
      text += cell(std::format("c{}", i)) + (i < width ? std::string(1, separator) : line_end);
    std::string expected;
    for (auto rows = 1 + random() % 4; rows > 0; --rows) {
      expected += expected.empty() ? "" : "; ";
      for (Index i = 0; i < width; ++i) {
        const int whole = static_cast<int>(random() % 4000) - 2000;
        text += cell(std::format("{}{}25", whole, decimal)) + separator;
        expected += std::format("{}.25 ", whole);
      }
      const char label = one_of("012");
      text += cell({label}) + line_end;
      expected += std::format("> {}", label);
    }
    EXPECT_EQ(read_table(text, {.targets = {-1}}, classes(width, 3)), expected) << text;
  }
}

TEST(TableForms, ANumberWithTwoReadingsNeedsProofOrAKey) {
  EXPECT_ERROR(read("x;y;k\n7;1,234;a\n"),
               R"(t.csv: line 2, column "y": "1,234" could be 1234 or 1.234; set data.decimal)");
  EXPECT_ERROR(read("7;1.234;a\n"), R"(line 1, column 1 (from 0): "1.234" could be)");
  EXPECT_ERROR(read("1.5,\"1,234\",a\n"), "could be 1234 or 1.234");
  EXPECT_ERROR(read("\"1,5\",1.234,a\n"), "could be 1.234 or 1234");
  EXPECT_EQ(read("7,1.234,a"), "7 1.234 > 0");
  EXPECT_EQ(read("7;1,234;a\n7;0,125;a"), "7 1.234 > 0; 7 0.125 > 0");
  EXPECT_EQ(read("7;1,234;a", {.decimal = '.'}), "7 1234 > 0");
  EXPECT_EQ(read("1.234;1,234;a", {.decimal = ','}), "1234 1.234 > 0");
  EXPECT_ERROR(read("1,5;2;a\n3;4.5;a"), R"("4.5" has another decimal mark than "1,5" on line 1)");
  EXPECT_ERROR(read("1,5;2;a", {.decimal = '.'}), "does not agree with data.decimal");
}

TEST(TableForms, ARowThatCouldBeTheHeaderNeedsAKey) {
  const std::string rows = "1.5,-2,1\n3,4000.25,0\n";
  for (const char* first : {"0,1,2\n", "x,2020,kind\n"}) {
    EXPECT_ERROR(read(first + rows), "so it could be the header or");
    EXPECT_EQ(read(first + rows, {.header = true}), clean);
  }
  EXPECT_EQ(read("0,1,2\n" + rows, {.targets = {"2"}}), clean);
  EXPECT_ERROR(read("1,NA,0\n" + rows), "set data.header");
  EXPECT_ERROR(read("1,NA,0\n" + rows, {.header = false}), "flags for gaps in 1 (from 0)");
  EXPECT_ERROR(read("Title\n" + rows), "set data.header to false");
  EXPECT_EQ(read("Title\n" + rows, {.header = false}), clean);
  EXPECT_ERROR(read("400,410,kind\n1,2,a\n2,2,a\n3,2,a\n4,2,a\n"), "could be the header");
}

TEST(TableForms, ABadCellIsNamed) {
  const auto with = [](const std::string& cell) {
    return read("x,y,k\n1,2,a\n\n3," + cell + ",b");
  };
  for (const char* cell : {"inf", "(5)", "5-", "5%", "1 000", "0x10", "+-1", "1e", "1.2.3",
                           "\"12,34.5\"", "1e999", "５"})
    EXPECT_THAT(error_of([&] { with(cell); }),
                testing::ContainsRegex(R"(line 4, column "y": ".*" is not a number)"));
  EXPECT_ERROR(with("1e39"), "too large for a 32-bit float");
  EXPECT_ERROR(with("0." + std::string(300, '0') + "1e301"), "is not a number");
  EXPECT_ERROR(read("x,y,k\ncm,kg,text\n1,2,a"), R"(line 2, column "x": "cm" is not a number)");
}

TEST(TableForms, CellsMayNotShift) {
  EXPECT_ERROR(read("x,y,k\n1,2,a\n1,234,5,b"),
               "line 3: the row has 4 cells, but the header has 3");
  EXPECT_ERROR(read("1,2,a\n1,b"), "line 2: the row has 2 cells, but the first row has 3");
  EXPECT_ERROR(read("k,x,y,note\na,1,2,\nb,1,234,5,", {.targets = {0}, .ignore = {"note"}}),
               "line 3: the row has 5 cells, but line 2 has 4");
  EXPECT_ERROR(read("k,x,y\na,1,2\nb,1,234,\nb,1,", {.targets = {0}}),
               "line 3: the row has 4 cells, but line 2 has 3");
  EXPECT_ERROR(read("x,y,k\n1,2,\"a\n3,4,b\n"), "line 2: a quote is not closed");
  // Two stray quotes would make one long cell of the rows between them.
  EXPECT_ERROR(read("x,y,k,note\n1,2,a,\"b" + std::string(300, '\n') + "3,4,b,\"c\n5,6,a,d",
                    {.targets = {"k"}, .ignore = {"note"}}),
               "line 2: a quote is not closed");
  EXPECT_ERROR(read("x,\"y,k\n1,2,a\n"), "line 1: a quote is not closed");
  EXPECT_ERROR(read("x,,y,k\n1,,2,a\n1,9,2,a"),
               "line 3, column 1 (from 0): the column has a value");
}

TEST(TableForms, ARowOfTotalsIsNoSample) {
  EXPECT_ERROR(read("x,y,k\n1,2,0\n3,4,1\n5,6,0\n7,8.1,0\n16,20.1,1\n"),
               R"(line 6, column "x": this looks like a row of totals)");
  EXPECT_ERROR(read("id,x,y,k\np,1,2,0\nq,3,4,1\nTOTAL,4,6,1\n", {.ignore = {"id"}}),
               R"(line 4, column "id": this looks like a row of totals)");
  EXPECT_EQ(read("0,0,0\n0,1,1\n1,0,1\n1,1,0"), "0 0 > 0; 0 1 > 1; 1 0 > 1; 1 1 > 0");
  EXPECT_EQ(read("1,2,sum\n3,4,max\n5,6,sum"), "1 2 > 1; 3 4 > 0; 5 6 > 1");
}

TEST(TableForms, AFileWithNoTableIsRefused) {
  EXPECT_ERROR(read(""), "t.csv is empty");
  EXPECT_ERROR(read("x,y,k\n"), "t.csv has no rows of numbers");
  EXPECT_ERROR(read("0,1,2\n", {.header = true}), "no rows below the header");
  EXPECT_ERROR(read("PK\x03\x04..."), "is a workbook");
}

}  // namespace
}  // namespace snug::data
