// Normalizers, SentencePiece's steps, decoders, and the classes of Transformers.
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

constexpr std::string_view llama_class =
    R"({"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}})";

/// Calls `check` with each recorded folder's tokenizer, its record, and the texts.
void for_each_folder(
    const std::function<void(const Tokenizer&, const json::value&, const json::array&)>& check) {
  for (const char* name : {"folders", "encoders"})
    for_each_recorded(
        name, [&](const Tokenizer& tokenizer, const json::value& entry, const json::value& file) {
          check(tokenizer, entry, file.at("texts").as_array());
        });
}

std::string random_text(std::mt19937& random, std::size_t size) {
  const std::array atoms{" ",      " ",      "\n",     "the",    "river",  "e",      "-",
                         "19",     "\u0301", "\u0323", "\u1100", "\u1161", "\u11A8", "İ",
                         "\uFB01", "ß",      "🐋",     "渡",     "<s>",    "<n>",    "<"};
  std::string text;
  while (text.size() < size) text += atoms[random() % atoms.size()];
  return text;
}

std::string repeated(std::string_view part, int times) {
  std::string text;
  for (int i = 0; i < times; ++i) text += part;
  return text;
}

TEST(TokenizerSteps, GiveTheIdsAndTheTextOfTransformers) {
  for_each_folder(
      [](const Tokenizer& tokenizer, const json::value& entry, const json::array& texts) {
        const auto expected = json::value_to<std::vector<Tokens>>(entry.at("ids"));
        for (std::size_t i = 0; i < texts.size(); ++i)
          EXPECT_EQ(tokenizer.encode(texts[i].as_string()), expected.at(i)) << texts[i];
        const auto lists =
            json::value_to<std::vector<std::pair<Tokens, std::string>>>(entry.at("decoded"));
        for (const auto& [ids, text] : lists) {
          EXPECT_EQ(tokenizer.decode(ids), text);
          if (text.find("\uFFFD") != std::string::npos) continue;
          EXPECT_EQ(decoded(tokenizer, ids), text);
        }
      });
}

TEST(TokenizerSteps, GiveIdsThatDoNotDependOnWhereATextIsCut) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  for_each_folder([&](const Tokenizer& tokenizer, const json::value&, const json::array&) {
    for (int round = 0; round < 20; ++round) {
      const std::string text = random_text(random, 1 + random() % 80);
      EXPECT_EQ(in_parts(tokenizer, text, 1 + random() % 7), in_parts(tokenizer, text, text.size()))
          << text;
    }
  });
}

// With ignore_merges, a text is not cut, and one that is no token merges as usual.
TEST(TokenizerSteps, CuttingAWordWhereNoMergeReachesChangesNoId) {
  std::mt19937 random(8);  // NOLINT(bugprone-random-generator-seed): tests repeat.
  for (const std::string_view change : {
           R"("/model/fuse_unk": false)",
           R"("/model/byte_fallback": false)",
           R"("/model/byte_fallback": false, "/model/unk_token": null)",
           R"("/model/vocab/<0x9F>e": 500, "/model/merges/-": ["<0x9F>", "e"])",
           R"("/model/vocab/e<unk>": 500, "/model/merges/-": ["e", "<unk>"],
              "/model/byte_fallback": false)",
       }) {
    const std::string common = std::format(R"("/added_tokens": [], {})", change);
    const std::string text = random_text(random, 8000);
    EXPECT_TRUE(fixture("llama2", std::format("{{{}}}", common)).encode(text) ==
                fixture("llama2", std::format(R"({{{}, "/model/ignore_merges": true}})", common))
                    .encode(text))
        << change;
  }
}

TEST(TokenizerSteps, ATextThatIsOneWordMayHaveAnyLength) {
  const Tokenizer tokenizer = fixture("llama2");
  for (const std::string& text : {repeated("the old ferry ", 20'000), repeated("🐋", 70'000)})
    EXPECT_TRUE(tokenizer.decode(from_file(tokenizer, text)) == text);
  EXPECT_ERROR(tokenizer.encode(std::string(300 * kib, 'a')), "is longer than 256 KiB");
}

TEST(TokenizerSteps, NormalizingIsBounded) {
  const Tokenizer nfc = fixture("llama2", R"({"/normalizer": {"type": "NFC"}})");
  EXPECT_TRUE(nfc.decode(nfc.encode(repeated("\u0301\u0323", 20'000))) ==
              repeated("\u0323", 20'000) + repeated("\u0301", 20'000));
  EXPECT_ERROR(nfc.encode(repeated("\u0301", 150'000)), "is longer than 256 KiB");

  const std::string doubling =
      R"({"type": "Replace", "pattern": {"String": "-"}, "content": "--"})";
  const Tokenizer growing =
      fixture("llama2", std::format(R"({{"/normalizer/normalizers": [{}{}]}})",
                                    repeated(doubling + ",", 63), doubling));
  EXPECT_ERROR(growing.encode("-"), "the Replace steps write far more than they read");
}

TEST(TokenizerSteps, ATextThatGoesOnGainsAndLosesNoSpace) {
  for (const Tokenizer& tokenizer : {fixture("llama2"), fixture("llama2", "{}", llama_class)}) {
    for (const std::string before : {"the.", "the</s>"})
      for (const std::string after : {"river", " river</s>old"}) {
        Tokens ids = tokenizer.encode(before);
        Tokenizer::Encoder encoder(tokenizer, "it", [&](Token id) { ids.push_back(id); });
        encoder.follow(ids.back());
        encoder.write(after);
        encoder.finish();
        EXPECT_EQ(ids, tokenizer.encode(before + after)) << before << after;
      }
    const Tokens river = tokenizer.encode("river");
    EXPECT_EQ(tokenizer.decode(river), "river");
    EXPECT_EQ(tokenizer.decode(river, /*continues=*/true), " river");
  }
}

TEST(TokenizerSteps, SpacesAreKnownInEverySpelling) {
  const Tokenizer tokenizer = fixture("llama2");
  const Tokens spaces = tokenizer.encode("  \n\v");
  ASSERT_GE(spaces.size(), 3);
  for (const Token id : spaces) EXPECT_TRUE(tokenizer.is_space(id)) << id;
  for (const char* text : {"the", "🐋", "</s>"})
    EXPECT_FALSE(tokenizer.is_space(tokenizer.encode(text).back())) << text;
}

TEST(TokenizerSteps, MistralsPatternIsFixedWhereTransformersFixesIt) {
  const auto ids = [](const char* change, const char* version) {
    return fixture("llama3", change,
                   std::format(R"({{"tokenizer_config.json": {{"fix_mistral_regex": true}},
                       "config.json": {{"model_type": "mistral", "transformers_version": "{}"}}}})",
                               version))
        .encode("120");
  };
  const char* const large = R"({"/model/vocab/last": 100000})";
  EXPECT_EQ(ids(large, "4.50.0").size(), 4);  // the first token, and each digit
  EXPECT_LT(ids(large, "5.0.0").size(), 4);
  EXPECT_LT(ids("{}", "4.50.0").size(), 4);
}

TEST(TokenizerSteps, WhatIsNotImplementedIsRefusedByName) {
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {R"("/normalizer/normalizers/0/type": "Precompiled")", "the normalizer Precompiled is"},
           {R"("/normalizer/normalizers/1/pattern": {"Regex": "^ "})", R"(Replace: "^" in its)"},
           {R"("/pre_tokenizer": {"type": "Metaspace", "replacement": ""})", "be one character"},
           {R"("/pre_tokenizer": {"type": "Metaspace", "replacement": "_", "prepend_scheme": "x"})",
            "the prepend_scheme x is not"},
           {R"("/pre_tokenizer": {"type": "Sequence", "pretokenizers": [
               {"type": "Digits", "individual_digits": true},
               {"type": "Metaspace", "replacement": "_", "prepend_scheme": "first"}]})",
            "after both a normalizer and another pre-tokenizer"},
           {R"("/decoder/decoders/3/stop": 1)", "decoder Strip after Fuse is not"},
           {R"("/decoder/decoders/0/type": "BPEDecoder")", "the decoder BPEDecoder is not"},
       })
    EXPECT_ERROR(fixture("llama2", std::format("{{{}}}", refusal.first)), refusal.second);
  EXPECT_ERROR(fixture("llama3", "{}", llama_class), "it is byte-level, which the tokenizer_class");
}

}  // namespace
}  // namespace snug::data
