#include <array>
#include <cstdint>
#include <filesystem>
#include <format>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"

namespace snug::data {
namespace {

DatasetPtr open(std::string_view text, const SampleFormat& format = tokens(8),
                bool truncate = false) {
  return open_rows(std::array{Workspace().write("t.jsonl", text)}, format, {truncate}).dataset;
}

/// Inputs and then targets as letters, with '_' for padding and '-' for an ignored target.
std::string sample(const Dataset& dataset, Index index, Index extent) {
  std::vector<std::int32_t> inputs(extent, '?');
  std::vector<std::int32_t> targets(extent, '?');
  dataset.read(index, view_of(inputs), view_of(targets));
  std::string text;
  for (const std::int32_t id : inputs) text += id == 0 ? '_' : static_cast<char>(id);
  text += '>';
  for (const std::int32_t id : targets) text += id == ignored_target ? '-' : static_cast<char>(id);
  return text;
}

TEST(Jsonl, LearnsTextsAndCompletionsOnly) {
  const DatasetPtr rows = open(R"({"text": "abcd"}
{"completion": "xy", "prompt": "abc"}
{"prompt": "", "completion": "xy"}
{"prompt": "abc", "completion": ""}
{"text": "a"}
{"text": ""})");
  ASSERT_EQ(rows->size(), 6);
  const std::array expected{"abc__>bcd--", "abcx_>--xy-", "x____>y----",
                            "ab___>-----", "_____>-----", "_____>-----"};
  const std::array lengths{3, 4, 1, 2, 1, 1};
  for (Index i = 0; i < rows->size(); ++i) {
    EXPECT_EQ(sample(*rows, i, 5), expected[i]);
    EXPECT_EQ(rows->length(i), lengths[i]);
  }
  EXPECT_EQ(sample(*rows, 1, 4), "abcx>--xy");
  EXPECT_ERROR(sample(*rows, 1, 3), "has 4 positions, but was given room for 3");
}

TEST(Jsonl, ReadsRowsAsPeopleSaveThem) {
  for (const std::string& text : std::vector<std::string>{
           "\xEF\xBB\xBF{\"text\":\"aéb\"}\r\n\r\n \t\n  {\"text\":\"cd\"} \r\n",
           utf16(u"\uFEFF{\"text\":\"aéb\"}\r{\"text\":\"cd\"}"),
           R"({"id": NaN, "meta": {"text": 1, "prompt": ["x", {}]}, "te\u0078t": "a\u00e9b"})"
           "\n"
           R"({"text": "cd", "text of another kind, and long": null, "tags": ["text"]})",
       }) {
    const DatasetPtr rows = open(text);
    ASSERT_EQ(rows->size(), 2) << text;
    EXPECT_EQ(sample(*rows, 0, 3), "aé>éb");
    EXPECT_EQ(sample(*rows, 1, 1), "c>d");
  }
}

// Long enough that keys, texts and escapes fall across the reader's pieces.
TEST(Jsonl, RandomRowsOfSeveralFilesReadBack) {
  constexpr Index sequence = 24;
  std::mt19937 random(3);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  const auto word = [&](std::string& json) {
    std::string text(1 + random() % 20, ' ');
    for (char& letter : text) {
      letter = static_cast<char>('a' + random() % 26);
      json += letter < 'e' ? std::format("\\u{:04x}", int{letter}) : std::string{letter};
    }
    return text;
  };
  const Workspace folder;
  std::vector<std::filesystem::path> paths;
  std::vector<std::string> expected;
  for (const char* name : {"b.jsonl", "a.jsonl"}) {
    std::string json;
    for (int row = 0; row < 4000; ++row) {
      const std::string prompt = word(json += R"({"prompt":")");
      const std::string completion = word(json += R"(","completion":")");
      json += "\"}\r\n";
      std::string inputs = prompt + completion.substr(0, completion.size() - 1);
      std::string targets = std::string(prompt.size() - 1, '-') + completion;
      inputs.resize(sequence, '_');
      targets.resize(sequence, '-');
      expected.push_back(std::format("{}>{}", inputs, targets));
    }
    paths.push_back(folder.write(name, json));
  }
  const DatasetPtr rows = open_rows(paths, tokens(sequence), {.truncate = true}).dataset;
  ASSERT_EQ(rows->size(), std::ssize(expected));
  for (Index i = 0; i < rows->size(); ++i) ASSERT_EQ(sample(*rows, i, sequence), expected[i]);
}

TEST(Jsonl, ALongRowIsRefusedAtOnceOrCut) {
  const std::string text = "{\"text\":\"abcd\"}\n{\"text\":\"abcde\"}\n{\"text\":\"abcdefgh\"}\n";
  EXPECT_ERROR(open(text, tokens(3)),
               "t.jsonl: line 2: the row needs a sequence of 4, but data.sequence is 3; set it to "
               "7, which holds the longest row, or set data.truncate");
  EXPECT_EQ(open(text, tokens(7))->length(2), 7);
  EXPECT_EQ(sample(*open(text, tokens(3), true), 2, 3), "abc>bcd");
}

TEST(Jsonl, RowsThatAreCutBeforeAnyTargetAreLeftOutAndCounted) {
  const Workspace folder;
  const Rows rows =
      open_rows(std::array{folder.write("t.jsonl", R"({"prompt": "abcd", "completion": "x"}
{"prompt": "abc", "completion": "xy"}
{"prompt": "abcdefgh", "completion": "x"}
{"text": "ab"})")},
                tokens(3), {.truncate = true});
  ASSERT_EQ(rows.dataset->size(), 2);
  EXPECT_EQ(sample(*rows.dataset, 0, 3), "abc>--x");
  EXPECT_EQ(sample(*rows.dataset, 1, 3), "a__>b--");
  EXPECT_EQ(rows.truncated, 1);
  EXPECT_EQ(rows.left_out, 2);
  EXPECT_EQ(rows.longest, 3);
}

TEST(Jsonl, NamesTheLineOfABadRow) {
  const auto third = [](const std::string& row) { open("{\"text\":\"ab\"}\r\n\n" + row + "\n"); };
  EXPECT_ERROR(third(R"({"text": "a",})"), "t.jsonl: line 3: this is not valid JSON");
  EXPECT_ERROR(third("{\"text\": \"caf\xE9 noir\"}"), "line 3: this is not valid JSON in UTF-8");
  EXPECT_ERROR(third("{\n\"text\": \"a\"}"), "line 3: the JSON does not end on this line");
  EXPECT_ERROR(third(R"({"text": "a"} {"text": "b"})"), "line 3: something follows");
  EXPECT_ERROR(third(R"([{"text": "a"}])"), "line 3: each line must hold one JSON object");
  EXPECT_ERROR(third(R"({"Text": "a"})"), R"(line 3: the row needs "text", or both)");
  EXPECT_ERROR(third(R"({"prompt": "a"})"), R"(line 3: the row needs "text", or both)");
  EXPECT_ERROR(third(R"({"text": "a", "completion": "b"})"), R"(both "text" and "completion")");
  EXPECT_ERROR(third(R"({"text": "a", "text": "b"})"), R"(line 3: "text" appears twice)");
  EXPECT_ERROR(third(R"({"text": null})"), R"(but it has "text" with no value)");
  for (const char* value : {"1", "1.5", "true", "[\"a\"]", "{}"})
    EXPECT_ERROR(third(std::format(R"({{"text": {}}})", value)), R"("text" must be a string, not)");
  EXPECT_ERROR(open(R"({"text": "aé"})", tokens(8, 128)), "line 1: the row has the token 195");
}

TEST(Jsonl, RefusesAFileWithNothingToLearn) {
  EXPECT_ERROR(open(""), "t.jsonl is empty");
  EXPECT_ERROR(open("\n \n"), "t.jsonl has no rows");
  EXPECT_ERROR(open(R"({"text": "a"})"), "t.jsonl has nothing to learn from");
  EXPECT_ERROR(open(R"({"prompt": "abcd", "completion": "e"})", tokens(3), true), "nothing to");
}

}  // namespace
}  // namespace snug::data
