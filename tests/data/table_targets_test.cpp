// Columns, labels, and files that are read as the training file was.
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"

namespace snug::data {
namespace {

using testing::ElementsAre;

/// The classes and then the labels of a table whose target column holds `cells`.
std::string labelled(const std::vector<std::string>& cells, const SampleFormat& format,
                     const TableSchema* known = nullptr) {
  std::string text = "x,y\n";
  for (const std::string& cell : cells) text += "5," + cell + "\n";
  const Table table = table_of(text, {.targets = {"y"}, .binary_labels = true}, format, known);
  std::string targets = contents(*table.dataset, format);
  for (const std::string_view input : {"5 > ", ";"})
    while (targets.find(input) != std::string::npos)
      targets.erase(targets.find(input), input.size());
  return targets + " [" + joined(table.schema.labels) + "]";
}

TEST(TableLabels, NumbersThatFitAreClasses) {
  EXPECT_EQ(labelled({"2", "0.0", "-100", "+2"}, classes(1, 4)), "2 0 -100 2 []");
}

TEST(TableLabels, OthersAreNumberedInSortedOrder) {
  EXPECT_EQ(labelled({"dog", "cat", "eel", "dog"}, classes(1, 3)), "1 0 2 1 [cat dog eel]");
  EXPECT_EQ(labelled({"eel", "dog", "cat"}, classes(1, 5)), "2 1 0 [cat dog eel]");
  EXPECT_EQ(labelled({"3", "1", "2", "3.0", "-100"}, classes(1, 3)), "2 0 1 2 -100 [1 2 3]");
  EXPECT_EQ(labelled({"1", "-1"}, classes(1, 2)), "1 0 [-1 1]");
  EXPECT_EQ(labelled({"100000", "9", "A", "0.5"}, classes(1, 4)), "2 1 3 0 [0.5 9 100000 A]");
}

TEST(TableLabels, KeepTheirDigits) {
  EXPECT_EQ(labelled({"01234", "1.10", "2.5"}, classes(1, 3)), "2 0 1 [1.10 2.5 01234]");
  EXPECT_EQ(labelled({"9007199254740993", "9007199254740992"}, classes(1, 2)),
            "1 0 [9007199254740992 9007199254740993]");
  EXPECT_ERROR(labelled({"1.1", "1.10"}, classes(1, 3)), R"("1.10" is nearly "1.1")");
  EXPECT_ERROR(labelled({"77", "077"}, classes(1, 3)), R"("077" is nearly "77")");
}

TEST(TableLabels, DoubtfulOnesAreRefused) {
  EXPECT_ERROR(labelled({"b", "a", "b", "c"}, classes(1, 2)),
               R"(line 5, column "y": the label "c" is one too many for the model's 2 classes, )"
               R"(after "a", "b")");
  EXPECT_ERROR(labelled({"2", "1", "0"}, classes(1, 2)), R"(line 4, column "y": the label "0" is)");
  for (const char* twin : {"Été", "ÉTÉ", "été.", "éｔé"})
    EXPECT_ERROR(labelled({"été", twin}, classes(1, 9)), R"(is nearly "été" of line 2)");
  EXPECT_ERROR(labelled({std::string(201, 'a')}, classes(1, 2)), "at most 200 bytes");
}

TEST(TableLabels, ARowWithoutOneIsLeftOut) {
  for (const char* missing : {"", "NA", "nan", "?", "#VALUE!"})
    EXPECT_EQ(labelled({"None", missing, "Some"}, classes(1, 9)), "0 1 [None Some]");
}

TEST(TableLabels, AProbabilityMayBeTwoLabels) {
  EXPECT_EQ(labelled({"yes", "no", "yes"}, numbers(1, 1)), "1 0 1 [no yes]");
  EXPECT_EQ(labelled({"1", "-1"}, numbers(1, 1)), "1 0 [-1 1]");
  EXPECT_EQ(labelled({"1", "0.25", "0"}, numbers(1, 1)), "1 0.25 0 []");
  EXPECT_ERROR(labelled({"yes", "no", "maybe"}, numbers(1, 1)), "one too many");
  EXPECT_ERROR(labelled({"yes"}, numbers(1, 1)), R"("yes" is the only label)");
  EXPECT_ERROR(labelled({"0.5", "0", "yes"}, numbers(1, 1)), "mixed with a fraction on line 2");
  EXPECT_ERROR(read_table("x,y\n1,no", {.targets = {"y"}}, numbers(1, 1)), "is not a number");
}

TEST(TableLabels, KnownOnesKeepTheirClasses) {
  const TableSchema words{.labels = {"cat", "dog", "eel"}};
  EXPECT_EQ(labelled({"eel", "dog"}, classes(1, 3), &words), "2 1 [cat dog eel]");
  EXPECT_ERROR(labelled({"dog", "Cat"}, classes(1, 4), &words),
               R"(line 3, column "y": the label "Cat" is not in the training data; did you mean)");
  EXPECT_ERROR(labelled({"dog"}, classes(1, 2), &words), "3 labels, but the model has 2 classes");
  const TableSchema from_one{.labels = {"1", "2", "3"}};
  EXPECT_EQ(labelled({"1.0", "2"}, classes(1, 3), &from_one), "0 1 [1 2 3]");
  const TableSchema plain;
  EXPECT_ERROR(labelled({"1", "3"}, classes(1, 3), &plain), "trained on the numbers 0 to 2");
}

TEST(TableColumns, AreChosenByNameOrNumber) {
  const std::string text = "id,a,u,b,v\n\"any, text\",1,2,3,4\n";
  const Table table = table_of(text, {.targets = {"V", 2}, .ignore = {-5}}, numbers(2, 2));
  EXPECT_EQ(contents(*table.dataset, numbers(2, 2)), "1 3 > 4 2");
  EXPECT_THAT(table.schema.inputs, ElementsAre("a", "b"));
  EXPECT_THAT(table.schema.targets, ElementsAre("v", "u"));
  EXPECT_EQ(read_table("t,T\n1,2", {.targets = {"t"}}, numbers(1, 1)), "2 > 1");
}

TEST(TableColumns, MustMatchTheModel) {
  const auto open = [](const TableOptions& options, const SampleFormat& format) {
    table_of("a,b,label\n1,2,0\n", options, format);
  };
  EXPECT_ERROR(
      open({.targets = {-1}}, classes(1, 2)),
      "has 2 input columns, but the model takes 1; list those to leave out in data.ignore");
  EXPECT_ERROR(open({.targets = {-1}}, classes(3, 2)), "2 input columns, but the model takes 3");
  EXPECT_ERROR(open({.targets = {-1}}, numbers(2, 2)), "has 1 column, but the model needs 2");
  EXPECT_ERROR(open({.targets = {"lable"}}, classes(2, 2)), R"(did you mean "label"?)");
  EXPECT_ERROR(open({.targets = {3}}, classes(2, 2)), "the file's columns are 0 to 2");
  EXPECT_ERROR(open({.targets = {-1}, .ignore = {"id"}}, classes(2, 2)), "data.ignore has the");
  EXPECT_ERROR(open({.targets = {-1, 2}}, numbers(2, 2)), "would be read twice");
  EXPECT_ERROR(open({.targets = {-1}}, tokens(2)), "the model takes tokens");
  EXPECT_ERROR(table_of("1,2,0", {.targets = {"y"}}, classes(2, 2)), "the file has no header");
  EXPECT_ERROR(table_of("a,a,y\n1,2,0", {.targets = {"y"}}, classes(2, 2)), R"(both named "a")");
}

TEST(TableColumns, KnownOnesAreFoundInAnyOrder) {
  const TableSchema known{{"a", "b"}, {"y"}, {"no", "yes"}};
  const auto read = [&](std::string_view text, const ColumnRef& target = -1) {
    return read_table(text, {.targets = {target}}, classes(2, 2), &known);
  };
  EXPECT_EQ(read("Y,note,B,A\nyes,hello,2,1"), "1 2 > 1");
  EXPECT_EQ(read("truth,b,a\nyes,2,1", "truth"), "1 2 > 1");
  EXPECT_EQ(read("1,2,yes"), "1 2 > 1");
  EXPECT_ERROR(read("a,c,y\n1,2,yes"), R"(the training data has the column "b", but the file)");
}

TEST(TableColumns, TheConfigCannotContradictKnownOnes) {
  const TableSchema known{{"a", "b"}, {"y"}};
  const auto read = [&](const TableOptions& options) {
    return read_table("a,b,y,z\n1,2,0,1", options, classes(2, 2), &known);
  };
  EXPECT_EQ(read({.targets = {"Y"}, .ignore = {"z"}}), "1 2 > 0");
  for (const char* other : {"z", "a", "nonsense"})
    EXPECT_ERROR(read({.targets = {other}}), R"(but the model learned to predict "y")");
  for (const char* used : {"a", "y"})
    EXPECT_ERROR(read({.targets = {-1}, .ignore = {used}}), "learned from that column");
}

TEST(TableInputs, OneColumnOfDecimalCommasIsNotCutInTwo) {
  const auto read = [](std::string_view text, std::optional<char> decimal) {
    return contents(*open_table_inputs(Workspace().write("t.csv", text),
                                       {.targets = {-1}, .decimal = decimal}, {{1}}, nullptr),
                    numbers(1, 0));
  };
  EXPECT_EQ(read("1,5\n2\n3,75", ','), "1.5; 2; 3.75");
  EXPECT_EQ(read("x\n1,5\n3,75", {}), "1.5; 3.75");
  EXPECT_EQ(read("x,y\n1,5\n3,75", {}), "1; 3");
  EXPECT_EQ(read("1,5\n3,75", '.'), "1; 3");
  EXPECT_ERROR(read("1,5\n3,75", {}), "line 1: this could be one number");
}

TEST(TableInputs, AFirstRowOfMissingValuesIsNoHeader) {
  for (const char* first : {"NA,cat\n", "?,cat\n", "nan,null\n"})
    EXPECT_ERROR(read_table(first + std::string("1,dog\n3,cat"), {.targets = {-1}}, classes(1, 2)),
                 "line 1: this row could be the header, or data with missing values");
}

std::string inputs_of(std::string_view text, const TableOptions& options,
                      const TableSchema* known = nullptr) {
  const SampleFormat format = numbers(2, 0);
  return contents(
      *open_table_inputs(Workspace().write("t.csv", text), options, format.input, known), format);
}

TEST(TableInputs, NeedNoTargetOrIgnoredColumn) {
  const TableSchema known{{"a", "b"}, {"y"}, {"no", "yes"}};
  const TableOptions by_name{.targets = {"y"}, .ignore = {"id"}};
  for (const char* text : {"id,a,b,y\n7,1,2,\n8,3,4,new", "a,b\n1,2\n3,4", "1,2\n3,4"}) {
    EXPECT_EQ(inputs_of(text, by_name, &known), "1 2; 3 4") << text;
    EXPECT_EQ(inputs_of(text, by_name), "1 2; 3 4") << text;
  }
  EXPECT_EQ(inputs_of("b,other,a\n2,,1", by_name, &known), "1 2");
  EXPECT_EQ(inputs_of("a,b\n1,2", {}), "1 2");
  EXPECT_ERROR(inputs_of("a,b,c\n1,2,3", {}), "3 input columns, but the model takes 2");
}

TEST(TableInputs, AreCountedWhereColumnsHaveNoNames) {
  for (const char* text : {"5,6", "5,6,", "5,6,0"})
    EXPECT_EQ(inputs_of(text, {.targets = {-1}}), "5 6") << text;
  const TableOptions options{.targets = {0}, .ignore = {1, -1}};
  for (const char* text : {"0,7,5,6,9", ",7,5,6,", "7,5,6,9", "0,5,6", "5,6"})
    EXPECT_EQ(inputs_of(text, options), "5 6") << text;
  EXPECT_ERROR(inputs_of("7,5,6", {.targets = {-1}, .ignore = {0}}), "both or neither");
}

TEST(TableInputs, LeaveTheTargetAlone) {
  std::vector<float> input(1);
  std::vector<float> target{42};
  open_table_inputs(Workspace().write("t.csv", "x,y\n1,2"), {.targets = {"y"}}, {{1}}, nullptr)
      ->read(0, view_of(input), view_of(target));
  EXPECT_THAT(input, ElementsAre(1));
  EXPECT_THAT(target, ElementsAre(42));
}

}  // namespace
}  // namespace snug::data
