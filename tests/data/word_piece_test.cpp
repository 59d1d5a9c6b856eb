// What Transformers gives for WordPiece folders is checked in tokenizer_steps_test.cpp.
#include <filesystem>
#include <string>
#include <string_view>

#include "tokenizers.hpp"

namespace snug::data {
namespace {

constexpr std::string_view bert_model = R"({"config.json": {"model_type": "bert"}})";

TEST(WordPiece, AWordOfAnyLengthIsOneUnknownToken) {
  const Tokenizer tokenizer = fixture("bert");
  EXPECT_EQ(from_file(tokenizer, std::string(mib, 'a') + std::string(mib, ' ')), (Tokens{2, 1, 3}));
}

TEST(WordPiece, ReadsAFileThatNamesNoType) {
  EXPECT_EQ(fixture("bert", R"({"/model/type": null})").encode("The ferry"),
            fixture("bert").encode("The ferry"));
}

TEST(WordPiece, ReadsVocabTxtWhereThereIsNoTokenizerJson) {
  Workspace folder;
  folder.write("config.json", R"({"model_type": "bert"})");
  const auto list =
      folder.write("vocab.txt", "[PAD]\n[UNK]\r\n[CLS]\n[SEP]\n[MASK]\nab\n\n##c \nab\nÉ");
  for (const auto& path : {list.parent_path(), folder / "tokenizer.json"}) {
    const Tokenizer tokenizer(path);
    EXPECT_EQ(tokenizer.size(), 10);
    EXPECT_EQ(tokenizer.encode("ABc[MASK] É"), (Tokens{2, 8, 7, 4, 1, 3}));
  }
  folder.write("tokenizer_config.json", R"({"do_lower_case": false})");
  EXPECT_EQ(Tokenizer(list.parent_path()).encode("AB É"), (Tokens{2, 1, 9, 3}));

  folder.write("vocab.txt", "[UNK]\n\xFF\n");
  EXPECT_ERROR(Tokenizer(list.parent_path()), "vocab.txt: line 2 is not valid UTF-8");
  folder.write("vocab.txt", "a\n");
  EXPECT_ERROR(Tokenizer(list.parent_path()), R"(lacks the unk_token "[UNK]")");
  folder.write("config.json", R"({"model_type": "llama"})");
  EXPECT_ERROR(Tokenizer(list.parent_path()), R"(only for the tokenizer_class "BertTokenizer")");
}

TEST(WordPiece, RefusesWhatItWouldMisread) {
  EXPECT_ERROR(fixture("gpt2", "{}", bert_model),
               "it is BPE, which the tokenizer_class BertTokenizer is not");
  EXPECT_ERROR(fixture("bert", "{}", R"({"config.json": {"model_type": "roberta"}})"),
               "it is WordPiece, which the tokenizer_class RobertaTokenizer is not");
  EXPECT_ERROR(fixture("bert", R"({"/model": {"unk_id": 0, "vocab": [["a", 0.0]]}})", bert_model),
               "the model Unigram is not supported");
  EXPECT_ERROR(
      fixture("bert", R"({"/pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})"),
      "ByteLevel before WordPiece");
  EXPECT_ERROR(
      fixture(
          "bert", "{}",
          R"({"tokenizer_config.json": {"tokenizer_class": "BertTokenizer", "do_lower_case": "no"}})"),
      R"(tokenizer_config.json: "do_lower_case" must be true or false)");
}

}  // namespace
}  // namespace snug::data
