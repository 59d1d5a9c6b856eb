// Rows for classifiers and embedding models.
#include <array>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizers.hpp"

namespace snug::data {
namespace {

namespace json = boost::json;
using Names = std::vector<std::string>;

constexpr Token untouched = -7;

/// The name's ending gives the syntax.
Texts open(decltype(&open_texts) opener, const std::string& name, std::string_view content,
           TextOptions options = {}, const Tokenizer& tokenizer = {}) {
  options.syntax.is_csv = name.ends_with(".csv");
  if (options.sequence == 0) options.sequence = 64;
  if (options.vocabulary == 0) options.vocabulary = tokenizer.size();
  Workspace folder;
  return opener(std::array{folder.write(name, content)}, options, tokenizer);
}

Texts csv(std::string_view content, const TextOptions& options = {}) {
  return open(open_labelled_texts, "t.csv", content, options);
}

Texts jsonl(std::string_view content, const TextOptions& options = {}) {
  return open(open_labelled_texts, "t.jsonl", content, options);
}

std::pair<Tokens, Token> sample(const Texts& texts, Index index) {
  const Index length = texts.dataset->length(index).value_or(0);
  Tokens ids(length + 1, untouched);
  Tokens target{untouched};
  texts.dataset->read(index, view_of(ids), view_of(target));
  EXPECT_EQ(ids.back(), 0);
  ids.pop_back();
  return {ids, target[0]};
}

/// With bytes as tokens, as in "ab>1 cd>0". An empty text is "_".
std::string shown(const Texts& texts) {
  Names all;
  for (Index index = 0; index < texts.dataset->size(); ++index) {
    const auto [ids, target] = sample(texts, index);
    all.push_back((ids == Tokens{0} ? "_" : Tokenizer().decode(ids)) +
                  (target == untouched ? "" : std::format(">{}", target)));
  }
  return joined(all);
}

TEST(Texts, AreTheSamplesOfTransformers) {
  for_each_recorded("encoders", [](const Tokenizer& tokenizer, const json::value& entry,
                                   const json::value& file) {
    std::string rows;
    for (const json::value& pair : file.at("pairs").as_array())
      rows += json::serialize(json::object{{"text", pair.at(0)}, {"text_pair", pair.at(1)}}) + "\n";
    const Index stride = file.at("type").as_int64();
    for (std::size_t cut = 0; const json::value& length : file.at("lengths").as_array()) {
      TextOptions options{.sequence = length.as_int64(), .truncate = true, .vocabulary = stride};
      const Texts untyped = open(open_texts, "t.jsonl", rows, options, tokenizer);
      options.token_types = 2;
      const Texts typed = open(open_texts, "t.jsonl", rows, options, tokenizer);
      for (Index row = 0;
           Tokens ids : json::value_to<std::vector<Tokens>>(entry.at("samples").at(cut++))) {
        EXPECT_EQ(sample(typed, row).first, ids) << row << " at " << length;
        for (Token& id : ids) id %= static_cast<Token>(stride);
        EXPECT_EQ(sample(untyped, row++).first, ids);
      }
    }
  });
}

TEST(Texts, HaveTheSameClassesInCsvAndJson) {
  const Texts table =
      csv("Export\n\nLabel;TEXT\n10;a\n 2.0 ;b\nTRUE;c\ncafe\u0301;7\n-100;d\n2,0;\n007;e\n");
  const Texts rows = jsonl(R"([{"text": "a", "label": "10"}, {"text": "b", "label": 2},
      {"label": true, "text": "c"}, {"text": 7, "label": "café", "more": [{"text": 1}]},
      {"text": "d", "label": -100}, {"text": null, "label": 2.0}, {"text": "e", "label": "007"}])");
  for (const Texts* texts : {&table, &rows}) {
    EXPECT_EQ(texts->labels, (Names{"2", "007", "10", "café", "true"}));
    EXPECT_EQ(shown(*texts), "a>2 b>0 c>4 7>3 d>-100 _>0 e>1");
    EXPECT_EQ(texts->empty, 1);
  }
  EXPECT_EQ(table.target, "Label");
  EXPECT_EQ(table.text_columns, Names{"TEXT"});
}

TEST(Texts, KeepTheOrderOfKnownLabels) {
  const TextOptions options{.known_labels = {"spam", "True", "1"}};
  EXPECT_EQ(shown(csv("text,label\na,1.0\nb,true\nc,spam\n", options)), "a>2 b>1 c>0");
  EXPECT_EQ(csv("text,label\na,1\n", options).labels, options.known_labels);
  EXPECT_ERROR(csv("text,label\na,1\nb,spma\n", options),
               R"(t.csv: line 3: the label "spma" is not one of the model's)");
}

TEST(Texts, RefuseLabelsThatAreNoClasses) {
  for (const auto& refusal : std::vector<std::pair<std::string, std::string>>{
           {"", R"(line 3: the row has no label in "label")"},
           {"N/A", R"(line 3: "N/A" stands for a missing value)"},
           {"0.5", "regression on texts is not implemented"},
           {"\"['a', 'b']\"", R"(line 3: "label" is a list)"},
           {"Spam.", R"("Spam." is nearly "spam")"},
           {"spam", R"(t.csv: "label" is "spam" in every row)"},
           {std::string(999, 'x'), "a label has at most 200 bytes"}})
    EXPECT_ERROR(csv("text,label\na,spam\nb," + refusal.first), refusal.second);
  EXPECT_ERROR(csv("text,label\na,0\nb,l\nc,1\n"), R"(line 3: the label is "l", but every other)");
  const std::string first = "{\"text\": \"a\", \"label\": 1}\n";
  EXPECT_ERROR(jsonl(first + R"({"text": "b"})"), "t.jsonl: line 2: the row has no label");
  EXPECT_ERROR(jsonl(first + R"({"text": "b", "label": NaN})"), "the row has no label");
  EXPECT_ERROR(jsonl(first + R"({"text": "b", "label": [1]})"), "is a list");

  const auto numbered = [](Index rows) {
    std::string text = "text,label\n";
    for (Index row = 0; row < rows; ++row) text += std::format("a,{}\n", row);
    return text;
  };
  EXPECT_EQ(csv(numbered(10)).labels.size(), 10);
  EXPECT_ERROR(csv(numbered(40)), "40 different labels in 40 rows");
  EXPECT_ERROR(csv(numbered(most_text_classes + 1)), "line 4098: \"label\" has more than 4096");
}

TEST(Texts, FindTheirColumns) {
  const auto chosen = [](const std::string& header, const std::string& cells,
                         const TextOptions& options = {}) {
    const Texts texts = csv(std::format("{0}\n{1},x\n{1},y\n", header, cells), options);
    return joined(texts.text_columns) + ">" + texts.target;
  };
  EXPECT_EQ(chosen("id,subject,body,topic", "T-1,No mail,It does not come"), "body>topic");
  EXPECT_EQ(chosen(",Sentence2,Sentence1,class", "0,a,b"), "Sentence1 Sentence2>class");
  EXPECT_EQ(chosen("title,text,kind", "a b c d,e", {.target = "KIND"}), "text>kind");
  EXPECT_EQ(chosen("text,kind", "a"), "text>kind");
  EXPECT_EQ(chosen("user,day,意見,label", "ann_1987,2024-01-01 10:00,渡船"), "意見>label");
  EXPECT_EQ(chosen("a,b,c", "d,e", {.text_columns = {"B", "a"}}), "b a>c");

  EXPECT_ERROR(chosen("pros,cons,label", "a b,c d"),
               R"(the columns are "pros", "cons", "label"; set data.text)");
  EXPECT_ERROR(chosen("text,a,b", "c,d"), "set data.target");
  EXPECT_ERROR(chosen("text,label", "a", {.target = "lable"}), R"(did you mean "label"?)");
  EXPECT_ERROR(chosen("text,label", "a", {.text_columns = {"label"}}), "which is the target");
  EXPECT_ERROR(chosen("text,Text,label", "a,b"), "appears twice");
  EXPECT_ERROR(chosen("text,label", ""), "is empty in every row");
  EXPECT_ERROR(chosen("text,label", "a,b"), "line 2: the row has 3 cells");
  EXPECT_ERROR(csv("text,label\n"), "t.csv has no rows");
  EXPECT_ERROR(jsonl("{\"text\": \"a\", \"label\": 1}\n{\"txt\": \"b\", \"label\": 2}"),
               R"(line 2: the row has no "text")");
  EXPECT_ERROR(jsonl(R"({"text": ["a"], "label": 1})"), R"("text" must be a string)");
}

TEST(Texts, AreSurveyedAsTheyAreOpenedAcrossFiles) {
  Workspace folder;
  const std::array paths{folder.write("a.csv", "review,class\na,z\n"),
                         folder.write("b.csv", "Class\tReview\ny\tb\n")};
  const TextOptions options{.syntax = {.is_csv = true}, .sequence = 4, .vocabulary = 256};
  const TextSurvey survey = survey_labelled_texts(paths, options);
  EXPECT_EQ(joined(survey.text_columns) + survey.target + joined(survey.labels), "reviewclassy z");
  EXPECT_EQ(shown(open_labelled_texts(paths, options, {})), "a>1 b>0");
}

TEST(Texts, AreCutOnlyOnRequest) {
  const std::string rows = "text,label\nab,0\nabcde,1\n" + std::string(100'000, 'x') + ",1\n";
  EXPECT_ERROR(csv(rows, {.sequence = 4}),
               "line 3: the row needs a sequence of 5, but data.sequence is 4; set it to 100000");
  const Texts cut = csv(rows, {.sequence = 4, .truncate = true});
  EXPECT_EQ(shown(cut), "ab>0 abcd>1 xxxx>1");
  EXPECT_EQ((std::array{cut.shortest, cut.longest, cut.truncated, cut.tokens}),
            (std::array<Index, 4>{2, 4, 2, 10}));
  EXPECT_ERROR(csv(rows, {.vocabulary = 98}), "line 2: the row has the token 98");
  EXPECT_ERROR(open(open_texts, "t.txt", "a", {.sequence = 2, .truncate = true}, fixture("bert")),
               "must be at least 3");
}

TEST(Texts, ComeInPairsOrTriples) {
  const auto pairs = [](const std::string& name, std::string_view rows,
                        const TextOptions& options = {}) {
    const Texts texts = open(open_text_pairs, name, rows, options);
    EXPECT_EQ(texts.per_row, std::ssize(texts.text_columns));
    return std::format("{}: {}", texts.per_row, shown(texts));
  };
  EXPECT_EQ(pairs("t.csv", "Positive,Anchor,negative\nb,a,\nd,c,\n"), "2: a b c d");
  EXPECT_EQ(pairs("t.csv", "q,r,negative\na,b,c\n", {.text_columns = {"r", "q"}}), "2: b a");
  const std::string two = "{\"anchor\": \"a\", \"positive\": \"b\"}\n";
  const std::string three = "{\"negative\": \"e\", \"anchor\": \"c\", \"positive\": \"d\"}\n";
  EXPECT_EQ(pairs("t.jsonl", three + three), "3: c d e c d e");
  EXPECT_ERROR(pairs("t.jsonl", two + three), R"(line 2: the row has a "negative")");
  EXPECT_ERROR(pairs("t.jsonl", three + two), R"(line 2: the row's "negative" is empty)");
  EXPECT_ERROR(pairs("t.csv", "anchor,positive\na, \n"),
               R"(line 2: the row's "positive" is empty)");
  EXPECT_ERROR(pairs("t.csv", "q,r\na,b\n"), R"(the columns are "q", "r"; set data.text)");
}

TEST(Texts, ToPredictForHaveASampleForEachRow) {
  const auto inputs = [](const std::string& name, std::string_view rows,
                         const Names& columns = {}) {
    return shown(open(open_texts, name, rows, {.text_columns = columns}));
  };
  EXPECT_EQ(inputs("t.txt", "\xEF\xBB\xBF[a], b\r\n\r\nc\r\n", {"body"}), "[a], b _ c");
  EXPECT_EQ(inputs("t.txt", R"({"text": "a"})"), "a");
  EXPECT_EQ(inputs("t.csv", "text\na\n\"\"\n\nb\n\n"), "a _ _ b");
  EXPECT_EQ(inputs("t.csv", "id,topic,Body\n1,,a\n\n2,x,\n", {"body"}), "a _");
  EXPECT_EQ(inputs("t.csv", "text\na\n", {"text", "text_pair"}), "a");
  EXPECT_ERROR(inputs("t.csv", "text\na\n", {"body"}), R"(there is no column "body")");
  EXPECT_ERROR(inputs("t.csv", "Title\ntext\na\n"), "set data.text");
  EXPECT_ERROR(inputs("t.txt", "a", {"premise", "hypothesis"}), "one text on each line");
  EXPECT_ERROR(inputs("t.jsonl", "a"), "line 1: this is not valid JSON");

  const Tokenizer gpt2 =
      fixture("gpt2", "{}", R"({"tokenizer_config.json": {"eos_token": "<|begin|>"}})");
  EXPECT_EQ(sample(open(open_texts, "t.txt", "\n", {}, gpt2), 0).first, Tokens{1});
}

TEST(Texts, TellTheirJob) {
  const auto job = [](std::string_view rows) {
    return job_of(Workspace().write("t", rows), {.is_csv = !rows.starts_with('{')}, {});
  };
  EXPECT_EQ(job("Text,Label\na,\n"), TextJob::Classify);
  EXPECT_EQ(job("id,body,topic\n1,a,b\n"), TextJob::Classify);
  EXPECT_EQ(job(R"({"anchor": "a", "positive": "b"})"), TextJob::Embed);
  EXPECT_EQ(job(R"({"instruction": "a", "output": "b", "category": "c"})"), TextJob::Language);
  EXPECT_EQ(job(R"({"prompt": "a", "completion": "b", "label": true})"), std::nullopt);
  EXPECT_EQ(job("a,b\n1,2\n"), std::nullopt);

  const auto as_language = [](std::string_view rows) {
    open_rows(std::array{Workspace().write("t.jsonl", rows)}, tokens(8));
  };
  EXPECT_ERROR(as_language(R"({"text": "ab", "label": 0})"), R"(set model.task to "classify")");
  EXPECT_ERROR(as_language(R"({"anchor": "a", "positive": "b"})"), R"(set model.task to "embed")");
}

}  // namespace
}  // namespace snug::data
