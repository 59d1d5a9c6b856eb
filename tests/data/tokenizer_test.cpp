#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizers.hpp"

namespace snug::data {
namespace {

namespace json = boost::json;

TEST(Tokenizer, GivesTheReferenceIdsHoweverATextIsCut) {
  const json::value file = json::parse(fixture_text("cases"));
  const auto texts = json::value_to<std::vector<std::string>>(file.at("texts"));
  for (const json::value& entry : file.at("cases").as_array()) {
    const std::string changes = json::serialize(entry.at("changes"));
    const std::string name(entry.at("tokenizer").as_string());
    SCOPED_TRACE(name + changes);
    const Tokenizer tokenizer = fixture(name, changes);
    const auto expected = json::value_to<std::vector<Tokens>>(entry.at("ids"));
    for (std::size_t i = 0; i < texts.size(); ++i) {
      EXPECT_EQ(tokenizer.encode(texts[i]), expected.at(i)) << texts[i];
      for (std::size_t part = 1; part < 8; ++part)
        EXPECT_EQ(in_parts(tokenizer, texts[i], part), expected[i]) << texts[i];
    }
  }
}

TEST(Tokenizer, ALongFileEncodesAsItsTextAndDecodesBack) {
  const std::array atoms{" ", " ", "\n", "the", "a", "'ll", "19", "é", "渡", "🙂", "<|end|>", "<|"};
  std::mt19937 random(5);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  std::string text;
  while (std::ssize(text) < 100 * kib) text += atoms[random() % atoms.size()];
  for (const std::string_view name : {"gpt2", "smollm2", "llama3"}) {
    const Tokenizer tokenizer = fixture(name);
    const Tokens ids = from_file(tokenizer, text);
    EXPECT_TRUE(ids == tokenizer.encode(text) && ids == in_parts(tokenizer, text, 1001)) << name;
    EXPECT_TRUE(decoded(tokenizer, ids) == (name == "llama3" ? "<|begin|>" : "") + text) << name;
  }
}

TEST(Tokenizer, BytesAreTokensByDefault) {
  const Tokenizer bytes;
  EXPECT_EQ(bytes.size(), 256);
  EXPECT_EQ(bytes.encode("a\xFF"), (Tokens{97, 255}));
  EXPECT_EQ(from_file(bytes, "a\xFF"), (Tokens{97, 255}));
  EXPECT_EQ(decoded(bytes, {-1, 97, 255, 256}), "a\xFF");
}

TEST(Tokenizer, ReadsAnyOrderOfKeysAndGapsInTheIds) {
  const Tokenizer tokenizer = tokenizer_of(
      "\xEF\xBB\xBF"
      R"({
    "model": {"merges": ["#version: 0.2", "\u0120 a"], "vocab": {"Ġa": 7, "a": 0, "Ġ": 1}},
    "normalizer": {"type": "Sequence", "normalizers": []},
    "added_tokens": [{"id": 3, "content": "é é", "single_word": false, "lstrip": false,
                      "rstrip": false, "normalized": false, "special": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false}})");
  EXPECT_EQ(tokenizer.size(), 8);
  EXPECT_EQ(tokenizer.encode("a aé é"), (Tokens{0, 7, 3}));
  EXPECT_EQ(decoded(tokenizer, {-1, 0, 7, 5, 3, 8}), "a aé é");
}

TEST(Tokenizer, NamesTheByteThatIsNotUtf8) {
  const Tokenizer tokenizer = fixture("gpt2");
  for (const std::string bad : {"\x80", "\xC3", "\xC0\xAF", "\xE0\x9F\xBF", "\xED\xA0\x80",
                                "\xF0\x9F\x99", "\xF0\x8F\xBF\xBF", "\xF4\x90\x80\x80", "\xFF"}) {
    EXPECT_ERROR(tokenizer.encode("é" + bad), "the text is not valid UTF-8 at byte 2");
    EXPECT_ERROR(in_parts(tokenizer, "é" + bad + " and more", 1), "UTF-8 at byte 2");
  }
  EXPECT_ERROR(from_file(tokenizer, std::string(40000, '.') + "caf\xE9 noir"),
               "t.txt is not valid UTF-8 at byte 40003");
}

TEST(Tokenizer, TakesLongWordsUpToALimit) {
  const Tokenizer tokenizer = fixture("gpt2");
  const std::string word(256 * kib, 'a');
  EXPECT_TRUE(decoded(tokenizer, in_parts(tokenizer, word, 1)) == word);
  EXPECT_ERROR(tokenizer.encode(word + "a"), "is longer than 256 KiB");
  EXPECT_ERROR(from_file(tokenizer, std::string(mib, ' ')),
               "t.txt cannot be tokenized: before byte");
}

TEST(Tokenizer, RefusesByNameWhatWouldChangeTheIds) {
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {R"("/model/type": "Unigram")", "tokenizer.json: the model Unigram is not supported"},
           {R"("/model/dropout": 0.1)", "model.dropout is not"},
           {R"("/model/end_of_word_suffix": "</w>")", "model.end_of_word_suffix is not"},
           {R"("/normalizer": {"type": "Nmt"})", "the normalizer Nmt is not"},
           {R"("/decoder": {"type": "CTC"})", "the decoder CTC is not"},
           {R"("/pre_tokenizer/type": "Whitespace")", "the pre-tokenizer Whitespace is not"},
           {R"("/pre_tokenizer/pretokenizers/-": {"type": "Digits"})", "Digits after ByteLevel"},
           {R"("/post_processor/type": "Other")", "post-processor Other is not"},
           {R"("/post_processor/processors/1/single": [])", "must hold $A once"},
       })
    EXPECT_ERROR(fixture("llama3", std::format("{{{}}}", refusal.first)), refusal.second);
}

TEST(Tokenizer, RefusesPatternsThatItWouldMatchDifferently) {
  const auto open = [](const char* pattern) {
    fixture("llama3", json::serialize(
                          json::object{{"/pre_tokenizer/pretokenizers/0/pattern/Regex", pattern}}));
  };
  for (const char* pattern : {"^a", "(?<=a)b", R"(\bx)", R"(\w)", "a{1,2}+", "[a&&b]",
                              "[[:alpha:]]", "(?m:.)", R"((?i:\p{Lu}))", "a\\"})
    EXPECT_ERROR(open(pattern), "in its pattern is not supported") << pattern;
  for (const char* pattern : {"(a", "[a", R"(\p{)", R"(\p{Nothing})", R"(\u)"})
    EXPECT_ERROR(open(pattern), "Split: its pattern does not compile") << pattern;
  EXPECT_ERROR(open("a*"), "matches the empty text");
}

TEST(Tokenizer, NamesTheFaultOfABrokenFile) {
  EXPECT_ERROR(Tokenizer(Workspace() / "none.json"), "none.json");
  EXPECT_ERROR(tokenizer_of(""), "tokenizer.json: it is empty");
  EXPECT_ERROR(tokenizer_of("{\n\n\"model\": {,"), "line 3: this is not valid JSON");
  EXPECT_ERROR(tokenizer_of(fixture_text("gpt2").substr(0, 5000)), "not valid JSON");
  EXPECT_ERROR(tokenizer_of(fixture_text("gpt2") + "{}"), "not valid JSON");
  EXPECT_ERROR(tokenizer_of(R"({"a": 0, "model": 1})"), R"(it has no "model" object)");
  std::string twice = fixture_text("gpt2");
  twice.insert(twice.find(R"("a":)"), R"("a":0,)");
  EXPECT_ERROR(tokenizer_of(twice), R"(model.vocab has "a" twice)");
  for (const char* id : {"-1", "1.5", "4294967296", "null", R"("1")"})
    EXPECT_ERROR(fixture("gpt2", std::format(R"({{"/model/vocab/a": {}}})", id)), "must be an id");
  EXPECT_ERROR(fixture("gpt2", R"({"/model/merges/2": "a b c"})"), "merge 3 must be");
  EXPECT_ERROR(fixture("gpt2", R"({"/model/merges/0": ["q", "z"]})"), R"(needs the token "qz")");
  EXPECT_ERROR(fixture("smollm2", R"({"/model/unk_token": "<u>"})").encode("\x04"),
               R"(the byte 4 has no token, and nor has the unk_token "<u>")");
}

}  // namespace
}  // namespace snug::data
