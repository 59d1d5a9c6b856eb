// Categories and gaps, and what a table tells of its model.
#include <format>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"

namespace snug::data {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::string_view pets = "kg,coat,y\n2,red,a\nNA,black,b\n4,,a\n3,red,b\n9,tabby,b\n";

TEST(TableInputs, TextBecomesCategoriesAndGapsAreFlagged) {
  EXPECT_EQ(read_table(pets, {.targets = {"y"}}, classes(6, 2)),
            "2 0 0 1 0 0 > 0; 0 1 1 0 0 0 > 1; 4 0 0 0 0 1 > 0; 3 0 0 1 0 0 > 1; 9 0 0 0 1 0 > 1");
  EXPECT_ERROR(read_table(pets, {.targets = {"y"}}, classes(2, 2)),
               R"(has 6 inputs, with categories in "coat" (3), with flags for gaps in "kg" (1), )"
               R"("coat" (1), but the model takes 2)");
  for (const char* gap : {"", "NA", "nan", "N/A", "NULL", "None", "<NA>", "?", "#DIV/0!", "\\N"})
    EXPECT_EQ(read_table(std::format("y,x\na,3\nb,{}\n", gap), {.targets = {"y"}}, classes(2, 2)),
              "3 0 > 0; 0 1 > 1");
}

TEST(TableInputs, LetterCaseTellsOnlyShortCodesApart) {
  EXPECT_EQ(read_table("x,y\nMale,0\nmale.,0\nAa,1\naa,1", {.targets = {"y"}}, classes(3, 2)),
            "0 0 1 > 0; 0 0 1 > 0; 1 0 0 > 1; 0 1 0 > 1");
}

TEST(TableInputs, NeedNoNumbers) {
  for (const char* text : {"cap,y\nflat top,p\nbell,e\n", "Fungi\ncap;y\nflat top;p\nbell;e\n"}) {
    EXPECT_EQ(read_table(text, {.targets = {"y"}}, classes(2, 2)), "0 1 > 1; 1 0 > 0");
    EXPECT_EQ(read_table(text, {.targets = {-1}, .header = true}, classes(2, 2)),
              "0 1 > 1; 1 0 > 0");
    EXPECT_ERROR(read_table(text, {.targets = {-1}}, classes(2, 2)), "data.header");
  }
}

class LearnedTable : public testing::Test {
 protected:
  /// The last row is held out.
  LearnedTable() {
    const Table table = table_of(pets, options, format);
    preparation.schema = table.schema;
    preparation.learn_inputs(Split{5, 1}.training(table.dataset), format, false);
    preparation = parse_preparation(to_json(preparation), format);
    notices.clear();
  }

  std::string read(std::string_view text) {
    return contents(
        *prepared(table_of(text, options, format, &preparation.schema).dataset, preparation),
        format);
  }

  std::vector<std::string> notices;
  const SampleFormat format = classes(6, 2);
  const TableOptions options{
      .targets = {"y"}, .notice = [this](const std::string& text) { notices.push_back(text); }};
  Preparation preparation;
};

TEST_F(LearnedTable, HeldOutRowsGiveNoFillAndNoCategory) {
  EXPECT_EQ(read(pets),
            "2 0 0 1 0 0 > 0; 3 1 1 0 0 0 > 1; 4 0 0 0 0 1 > 0; 3 0 0 1 0 0 > 1; 9 0 0 0 0 0 > 1");
  EXPECT_THAT(notices, ElementsAre(HasSubstr(R"(line 6, column "coat": "tabby" is in no train)")));
}

TEST_F(LearnedTable, ANewCategoryIsNoneAndARowWithoutATargetIsLeftOut) {
  EXPECT_EQ(read("y,coat,kg\na,RED,1\nNA,red,1\nb,blue,1"), "1 0 0 1 0 0 > 0; 1 0 0 0 0 0 > 1");
  EXPECT_THAT(notices, ElementsAre(HasSubstr(R"("blue")"), HasSubstr("left out 1 row")));
}

TEST_F(LearnedTable, MustFitTheModel) {
  EXPECT_ERROR(parse_preparation(to_json(preparation), classes(5, 2)), "do not fit");
  preparation.schema.fill.clear();
  EXPECT_ERROR(parse_preparation(to_json(preparation), format), "do not fit");
}

TEST(TableInputs, AGapThatTrainingLackedGetsTheMeanIfThereIsOne) {
  const SampleFormat format = classes(1, 2);
  const Table table = table_of("x,y\n1,a\n5,b", {.targets = {"y"}}, format);
  Preparation plain{table.schema};
  EXPECT_ERROR(table_of("x,y\n,a\n1,a", {.targets = {"y"}}, format, &plain.schema), "has no mean");
  plain.learn_inputs(table.dataset, format, true);
  EXPECT_THAT(to_json(plain), HasSubstr(R"("version":2)"));
  plain = parse_preparation(to_json(plain), format);
  EXPECT_EQ(read_table("x,y\n,a", {.targets = {"y"}}, format, &plain.schema), "3 > 0");
}

/// `row` is a format, which gets the number of each row and its remainders by 3 and by 2.
std::string rows_of(std::string text, std::string_view row, int count) {
  for (int i = 0; i < count; ++i) {
    const int third = i % 3;
    const int half = i % 2;
    text += std::vformat(row, std::make_format_args(i, third, half)) + '\n';
  }
  return text;
}

TableSurvey survey(const std::string& text, std::optional<bool> has_classes = {}) {
  return survey_table(Workspace().write("t.csv", text), {.targets = {"y"}}, has_classes);
}

TEST(TableSurvey, TellsTheSizesAndTheKindOfTarget) {
  const TableSurvey found = survey(std::string(pets) + "1,new,NA\n");
  EXPECT_THAT((std::vector{found.rows, found.inputs, found.targets}), ElementsAre(5, 6, 1));
  EXPECT_THAT(found.labels, ElementsAre("a", "b"));
  EXPECT_THAT(survey(rows_of("x,y\n", "{0},{1}", 30)).labels, ElementsAre("0", "1", "2"));
  EXPECT_THAT(survey(rows_of("x,y\n", "{0},{1}", 30), false).labels, ElementsAre());
  EXPECT_THAT(survey(rows_of("x,y\n", "{1},{0}", 30)).labels, ElementsAre());
  EXPECT_THAT(survey(rows_of("x,y\n", "{0},{2}.5", 30)).labels, ElementsAre());
  EXPECT_THAT(survey(rows_of("x,y\n", "{0},{2}.5", 30), true).labels, ElementsAre("0.5", "1.5"));
}

TEST(TableSurvey, StrayCellsAndAmountsAreNoCategories) {
  EXPECT_ERROR(survey(rows_of("x,y\n", "{0},a", 9) + "1O,a\n-,a\n"),
               R"(line 11, column "x": "1O" is not a number, nor is "-" on line 12)");
  EXPECT_ERROR(survey(rows_of("x,y\n", "${0},a", 9)), "on line 6, nor are 4 more");
  EXPECT_EQ(survey(rows_of("x,y\n", "{1},a\n{2},a\nmore,a", 9)).inputs, 4);
  EXPECT_EQ(survey(rows_of("x,y\n", "c{0},a", 1000)).inputs, 1000);
  EXPECT_ERROR(survey(rows_of("x,y\n", "c{0},a", 1001)), "categories; list it in data.ignore");
  EXPECT_ERROR(survey("x,y\n1,NA\n2,\n"), "the target is missing in every row");
}

TEST(TableSurvey, FindsIdsAndFreeText) {
  const std::string text =
      rows_of("n,UserId,paid,note,town,y\n", "{0},7{1},{2},call {0},t{1},a", 30);
  EXPECT_THAT(id_columns(Workspace().write("t.csv", text), {.targets = {"y"}}),
              ElementsAre(ColumnRef("n"), ColumnRef("UserId"), ColumnRef("note")));
}

}  // namespace
}  // namespace snug::data
