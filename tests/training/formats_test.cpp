#include <filesystem>
#include <optional>
#include <string>

#include "expect_error.hpp"
#include "rig.hpp"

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
  EXPECT_EQ(format("a.bin", std::string(100, '\0')), std::nullopt);
  EXPECT_ERROR(format("a.txt", std::string("PAR1\1\0PAR1", 10)), "is a Parquet file");
}

TEST(TextFormat, OfAFolderIsThatOfAllButItsDocumentation) {
  const Workspace folder;
  const std::filesystem::path root = folder.write("README.md", "# Data").parent_path();
  EXPECT_EQ(text_format_of(root), Format::Text);
  folder.write("train.jsonl", row);
  EXPECT_EQ(text_format_of(root), Format::Jsonl);
  folder.write("story.txt", "Once upon a time");
  EXPECT_EQ(text_format_of(root), std::nullopt);
}

}  // namespace
}  // namespace snug
