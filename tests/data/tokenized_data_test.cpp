#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizers.hpp"

namespace snug::data {
namespace {

constexpr Token end_of_text = 0;

/// Inputs and then targets, each token followed by a slash; "-" is an ignored target.
std::string sample(const Dataset& dataset, Index index, Index extent, const Tokenizer& tokenizer) {
  std::vector<Token> inputs(extent);
  std::vector<Token> targets(extent);
  dataset.read(index, view_of(inputs), view_of(targets));
  std::string text;
  Tokenizer::Decoder decoder(tokenizer);
  for (const Token id : inputs) text += decoder.next(id) + "/";
  text += " > ";
  for (const Token id : targets) text += id == ignored_target ? "-/" : decoder.next(id) + "/";
  return text;
}

DatasetPtr rows_of(std::string_view text, const Tokenizer& tokenizer, std::optional<Token> end,
                   const SampleFormat& format = tokens(8, 480), bool truncate = false) {
  return open_rows(std::array{Workspace().write("t.jsonl", text)}, format,
                   {.truncate = truncate, .end = end}, tokenizer)
      .dataset;
}

std::string row(std::string_view text, const Tokenizer& tokenizer, std::optional<Token> end = {}) {
  const DatasetPtr rows = rows_of(text, tokenizer, end);
  return sample(*rows, 0, *rows->length(0), tokenizer);
}

TEST(TokenizedText, EncodesEachFileOnItsOwn) {
  const Workspace folder;
  const std::array paths{folder.write("a", " t").string(),
                         folder.write("b", "he the ferry").string()};
  const DatasetPtr windows = text_dataset("text", paths, tokens(2, 480), fixture("llama3"));
  ASSERT_EQ(windows->size(), 2);
  EXPECT_EQ(sample(*windows, 0, 2, fixture("llama3")), "<|begin|>/ t/ >  t/<|begin|>/");
  EXPECT_EQ(sample(*windows, 1, 2, fixture("llama3")), "<|begin|>/he/ > he/ the/");
}

TEST(TokenizedText, NeedsOneWindowOfKnownTokens) {
  const auto open = [](std::string_view text, Index vocabulary = 480) {
    return text_dataset("t.txt", std::array{Workspace().write("t.txt", text).string()},
                        tokens(2, vocabulary), fixture("gpt2"));
  };
  EXPECT_ERROR(open(""), "t.txt has 0 tokens, but one sequence of 2 needs 3");
  EXPECT_ERROR(open(" the the"), "has 2 tokens");
  EXPECT_EQ(open(" the the the")->size(), 1);
  EXPECT_ERROR(open(" the the the", 256), "vocab_size is 256; the tokenizer needs 480");
}

TEST(TokenizedJsonl, EncodesPromptAndCompletionApart) {
  const std::string_view text = R"({"completion": "he the", "prompt": " t"})";
  EXPECT_EQ(row(text, fixture("gpt2")), " t/he/ > he/ the/");
  EXPECT_EQ(row(text, fixture("llama3"), end_of_text),
            "<|begin|>/ t/he/ the/ > -/he/ the/<|end|>/");
  EXPECT_EQ(row(R"({"text": " the"})", fixture("llama3")), "<|begin|>/ >  the/");
}

TEST(TokenizedJsonl, ACompletionGainsNoSpace) {
  const Tokenizer llama2 = fixture("llama2");
  EXPECT_EQ(row(R"({"prompt": "1.", "completion": "2."})", llama2), "/1/./2/ > -/-/2/./");
}

TEST(TokenizedJsonl, EndsEachRowOnce) {
  const Tokenizer gpt2 = fixture("gpt2");
  const Tokenizer closing = fixture("llama3", R"({"/post_processor/processors/1/single": [
      {"Sequence": {"id": "A"}}, {"SpecialToken": {"id": "<|end|>"}}]})");
  const std::string expected = "x/ the/ >  the/<|end|>/";
  EXPECT_EQ(row(R"({"text": "x the"})", gpt2, end_of_text), expected);
  EXPECT_EQ(row(R"({"text": "x the<|end|>"})", gpt2, end_of_text), expected);
  EXPECT_EQ(row(R"({"prompt": "x", "completion": " the"})", closing, end_of_text), expected);
}

TEST(TokenizedJsonl, TheEndCountsTowardsARowsLength) {
  const Tokenizer gpt2 = fixture("gpt2");
  EXPECT_ERROR(rows_of(R"({"text": "x the the"})", gpt2, end_of_text, tokens(1, 480)),
               "needs a sequence of 3");
  EXPECT_ERROR(rows_of(R"({"text": "x the the<|end|>"})", gpt2, end_of_text, tokens(1, 480)),
               "needs a sequence of 3");
  const DatasetPtr cut =
      rows_of(R"({"text": "x the the"})", gpt2, end_of_text, tokens(1, 480), true);
  EXPECT_EQ(sample(*cut, 0, 1, gpt2), "x/ >  the/");
}

TEST(TokenizedJsonl, RefusesIdsThatTheModelLacks) {
  const std::string_view text = R"({"text": "x the"})";
  EXPECT_ERROR(rows_of(text, fixture("gpt2"), {}, tokens(8)), "is 256; the tokenizer needs 480");
  EXPECT_ERROR(rows_of(text, fixture("gpt2"), 480), "the end-of-text token is 480, but");
}

}  // namespace
}  // namespace snug::data
