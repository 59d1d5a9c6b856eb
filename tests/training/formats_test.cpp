#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "expect_error.hpp"
#include "rig.hpp"

import snug.ranks;

namespace snug {
namespace {

using Format = config::Source::Format;
constexpr const char* row = R"({"prompt": "a", "completion": "b"})";

TEST(TextFormat, OfAFileGoesByItsContentAndThenItsName) {
  const Workspace folder;
  const auto format = [&](const char* name, const std::string& text) {
    return text_format_of(folder.write(name, text));
  };
  EXPECT_EQ(format("a.txt", row), Format::Jsonl);
  EXPECT_EQ(format("a", std::string("[\n") + row + "]"), Format::Jsonl);
  EXPECT_EQ(format("a.JSONL", R"({"question": "a"})"), Format::Jsonl);
  EXPECT_EQ(format("a.txt", "Instruction\tOutput\na\tb\n"), Format::CsvRows);
  EXPECT_EQ(format("a.csv", "text\na\n"), Format::CsvRows);
  EXPECT_EQ(format("a.txt", "Text\nis what this is.\n"), Format::Text);
  EXPECT_EQ(format("a.txt", "[Enter Hamlet]\n"), Format::Text);
  EXPECT_ERROR(format("a.bin", std::string(100, '\0')), "is a binary file");
  EXPECT_ERROR(format("a.txt", std::string("PAR1\1\0PAR1", 10)), "is a Parquet file");
}

TEST(TextFormat, OfAFolderIsThatOfAllButItsDocumentation) {
  const Workspace folder;
  const std::filesystem::path root = folder.write("README.md", "# Data").parent_path();
  EXPECT_EQ(text_format_of(root), Format::Text);
  folder.write("train.jsonl", row);
  EXPECT_EQ(text_format_of(root), Format::Jsonl);
  folder.write("story.txt", "Once upon a time");
  EXPECT_ERROR(text_format_of(root), "either text files, or rows");
}

TEST(PromptLayout, GoesByTheRunThenItsWeightsThenItsData) {
  const Workspace folder;
  std::filesystem::copy(SNUG_FIXTURES "/pretrained/llama3", folder / "m");
  const std::filesystem::path file = folder.write("run.json", R"({"train": {"steps": 1},
      "model": {"type": "transformer", "path": "m"}, "data": {"format": "jsonl", "path": "rows"}})");
  std::filesystem::path weights = folder / "m";
  const auto wraps = [&](const std::vector<std::string>& settings = {}) {
    return prompt_layout(config::load_run(file, settings), std::optional(weights)) ==
           config::PromptLayout::Template;
  };
  folder.write("rows", row);
  EXPECT_FALSE(wraps());
  folder.write("m/chat_template.jinja",
               "{% for m in messages %}{{ m.content }}<|im_end|>{% endfor %}");
  EXPECT_TRUE(wraps());
  EXPECT_FALSE(wraps({"data.chat=false"}));
  EXPECT_FALSE(wraps({"data.format=text"}));
  folder.write("rows", R"({"text": "a b"})");
  EXPECT_FALSE(wraps());

  folder.write("rows", row);
  Ranks alone;
  train_run(config::load_run(file), alone);
  train_run(config::load_run(file, std::vector<std::string>{"data.chat=false", "output.dir=plain"}),
            alone);
  weights = folder / "run.out";
  EXPECT_TRUE(wraps({"data.format=text"}));
  for (const char* name :
       {"plain", "plain/model.safetensors", "plain/snapshots/step-00000001.safetensors"}) {
    weights = folder / name;
    EXPECT_FALSE(wraps()) << name;
    EXPECT_TRUE(wraps({"data.chat=true"})) << name;
  }
}

}  // namespace
}  // namespace snug
