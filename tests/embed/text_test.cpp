// Strings, generation and a run file's data.
#include <cstdint>
#include <filesystem>
#include <format>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "language_models.hpp"

import snug.config;
import snug.generation;
import snug.textio;
import snug.trainer;

namespace snug {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

constexpr const char* jsonl = R"(, "data": {"format": "jsonl", "path": "rows.jsonl",
    "sequence": 72, "shuffle": false})";

class Text : public testing::Test {
 protected:
  Text() {
    std::string lines;
    for (const auto& [prompt, completion] : rows)
      lines +=
          prompt
              ? std::format(R"({{"prompt": "{}", "completion": "{}"}})", *prompt, completion) + '\n'
              : std::format(R"({{"text": "{}"}})", completion) + '\n';
    folder.write("rows.jsonl", lines);
  }

  const Workspace folder;
  const std::vector<TextRow> rows = some_rows();
  const std::filesystem::path file = folder.write("run.json", lora_json(jsonl));
  Trainer trainer{{.json = lora_json()}};
};

TEST_F(Text, StringsTrainAsTheirJsonlFileDoes) {
  Trainer reader({.file = file, .read_data = true});
  const double before = trainer.evaluate(rows).loss;
  for (int step = 0; step < 3; ++step) EXPECT_EQ(trainer.step(rows).loss, reader.step().loss);
  EXPECT_EQ(copies_of(trainer), copies_of(reader));
  EXPECT_LT(trainer.evaluate(rows).loss, before);
}

TEST_F(Text, ShortArraysGiveWhatPaddedOnesDo) {
  const HostArray ids{{2, 3}, {5, 6, 7, 8, 9, 10}};
  HostArray padded{{2, 72}};
  HostArray targets{{2, 72}, std::vector<float>(144, -100)};
  for (const Index at : {0, 1, 2, 3, 4, 5})
    padded.values[at / 3 * 72 + at % 3] = targets.values[at / 3 * 72 + at % 3] = ids.values[at];
  EXPECT_NEAR(trainer.evaluate(ids, ids).loss, trainer.evaluate(padded, targets).loss, 1e-5);
  EXPECT_EQ(trainer.step(ids, ids).counted, 6);

  const OwnedArray logits = trainer.predict(ids);
  const OwnedArray all = trainer.predict(padded);
  ASSERT_THAT(logits.shape, ElementsAre(2, 3, 2070));
  EXPECT_EQ(logits.values[5 * 2070 + 1], all.values[74 * 2070 + 1]);
  EXPECT_ERROR(trainer.step(ids, targets), "shape [samples, 3], not [2, 72]");
}

TEST_F(Text, ABadRowIsNamedAndChangesNothing) {
  const std::vector<float> before = copies_of(trainer);
  const std::string long_text(400, '7');
  EXPECT_ERROR(trainer.step({rows[0], long_text}), "row 1: it needs a sequence of");
  EXPECT_ERROR(trainer.step({rows[0], TextRow("caf\xE9 noir")}), "row 1: the text");
  EXPECT_ERROR(trainer.step(std::vector<TextRow>()), "at least one row");
  EXPECT_ERROR(trainer.step(std::vector(4, rows[0])), "batch is at most 3");
  EXPECT_ERROR(trainer.step(), "read_data");
  EXPECT_ERROR(Trainer(deep_mlp()).step(rows), "needs a transformer");
  EXPECT_EQ(copies_of(trainer), before);
  Trainer cutting({.json = lora_json(R"(, "data": {"truncate": true, "sequence": 9})")});
  EXPECT_EQ(cutting.step({TextRow(long_text)}).counted, 9);
}

TEST_F(Text, DecodingUndoesEncodingAndAlwaysGivesUtf8) {
  const std::string text = "na\u00EFve \U0001F40B";
  const std::vector<std::int32_t> ids = trainer.encode(text);
  EXPECT_THAT(trainer.decode(ids), testing::EndsWith(text));
  EXPECT_THAT(trainer.decode(std::span(ids).first(ids.size() - 1)), testing::EndsWith("\uFFFD"));
  EXPECT_ERROR(trainer.decode(std::vector{-1}), "-1 is no token's id");
}

TEST_F(Text, GeneratingGivesTheCommandsTokensAndChangesNothing) {
  trainer.step(rows);
  trainer.save(folder / "snapshot");
  const config::Run run = config::load_run(file, std::vector<std::string>{"train.steps=1"});
  for (const GenerateOptions options :
       {GenerateOptions{.tokens = 5}, {.tokens = 90, .temperature = 2, .top_k = 500}}) {
    std::string pieces;
    const Generation text =
        trainer.generate("The sea", options, [&](std::int32_t, std::string_view piece) {
          pieces += piece;
          EXPECT_EQ(Decoder("UTF-8").decode(piece), piece);
          return true;
        });
    Generator command(run, folder / "snapshot", [](const std::string&) {});
    const Prompt prompt = command.prompt("The sea", options);
    command.start(prompt);
    EXPECT_EQ(text.ids, command.generate(prompt, [](auto) { return true; }).token_ids);
    EXPECT_EQ(text.text, trainer.decode(text.ids));
    EXPECT_THAT(text.text, testing::StartsWith(pieces));
  }
  trainer.step(rows);
  Trainer straight({.json = lora_json()});
  for (int step = 0; step < 2; ++step) straight.step(rows);
  EXPECT_EQ(copies_of(trainer), copies_of(straight));
}

TEST_F(Text, GenerationObeysItsOptionsAndItsCallback) {
  trainer.reserve_context(40);
  const auto drawn = [&](std::uint64_t seed) {
    return trainer.generate("The", {.tokens = 8, .temperature = 5, .seed = seed}).ids;
  };
  EXPECT_EQ(drawn(1), drawn(1));
  EXPECT_NE(drawn(1), drawn(2));
  EXPECT_EQ(trainer.generate("The", {.tokens = 8}, [](auto, auto) { return false; }).ids.size(), 1);
  EXPECT_EQ(trainer.statistics().plans, 2);
  EXPECT_ERROR(trainer.generate("The", {.tokens = 0}), "tokens is 0");
  EXPECT_ERROR(trainer.generate("The", {.top_k = 3}), "needs a temperature");
  EXPECT_ERROR(trainer.generate("The", {.temperature = -1}), "temperature must be");
}

TEST_F(Text, GeneratingClearsTheGradientsThatItWritesOver) {
  Trainer keeping({.json = lora_json(), .keep_gradients = true});
  keeping.step(rows);
  keeping.generate("The sea", {.tokens = 3});
  EXPECT_THAT(gradients_of(keeping), testing::Each(0));
}

TEST_F(Text, AnAdapterIsThatOfTheModelFolderAndTheBaseIsNeverReplaced) {
  trainer.step(rows);
  trainer.save_adapter(folder / "adapter");
  trainer.save_model(folder / "model");
  for (const char* name : {"adapter_config.json", "adapter_model.safetensors"})
    EXPECT_EQ(std::filesystem::file_size(folder / "adapter" / name),
              std::filesystem::file_size(folder / "model/adapter" / name));
  Trainer merged({.json = std::format(R"({{"model": {{"type": "transformer", "path": "{}"}}}})",
                                      (folder / "model").string())});
  EXPECT_NEAR(merged.evaluate(rows).loss, trainer.evaluate(rows).loss, 1e-4);
  EXPECT_ERROR(merged.save_model(folder / "model"), "holds the model to start from");
  EXPECT_ERROR(merged.save_adapter(folder / "other"), "no model.lora");
}

TEST_F(Text, TheRunsDataGoesOnExactlyAfterCancellingReplanningAndLoading) {
  const std::string json = R"({"data": {"format": "synthetic", "samples": 37, "validation": 0.2},
      "train": {"epochs": 2, "batch": 8}, "accumulation": {"micro_batch": 3}})";
  Trainer straight(deep_mlp(), {.json = json, .read_data = true});
  while (!straight.finished()) straight.step();
  EXPECT_EQ(straight.statistics().steps, 8);

  int asked = 0;
  Trainer first(deep_mlp(),
                {.json = json, .cancelled = [&] { return ++asked == 5; }, .read_data = true});
  first.step();
  EXPECT_THROW(first.step(), Cancelled);
  first.set_budget(gib);
  first.step();
  first.save(folder / "snapshot");
  Trainer second(deep_mlp(), {.json = json, .read_data = true});
  second.step();
  second.load(folder / "snapshot");
  while (!second.finished()) second.step();
  EXPECT_EQ(weights_of(second), weights_of(straight));
  EXPECT_EQ(second.evaluate().loss, straight.evaluate().loss);

  Trainer other(deep_mlp(),
                {.json = R"({"data": {"format": "synthetic", "samples": 9}})", .read_data = true});
  EXPECT_ERROR(other.load(folder / "snapshot"), "was trained on other samples");
  EXPECT_ERROR(other.evaluate(), "nothing to evaluate on");
}

TEST_F(Text, RelativePathsKeepTheirMeaningWhenTheHostChangesItsDirectory) {
  const std::filesystem::path before = std::filesystem::current_path();
  std::filesystem::copy(bf16_folder, folder / "base");
  std::filesystem::current_path(folder / "");
  Trainer moved({.json = R"({"model": {"type": "transformer", "path": "base", "lora": {}}})"});
  std::filesystem::current_path(before);
  EXPECT_EQ(moved.encode("The sea"), trainer.encode("The sea"));
  EXPECT_ERROR(moved.save_model(folder / "base"), "holds the model to start from");
  moved.save_model(folder / "tuned");
  EXPECT_TRUE(std::filesystem::exists(folder / "tuned/tokenizer.json"));
}

TEST_F(Text, RowsThatCanBeTrainedOnCanBeScoredWhateverTheValidationFileHolds) {
  folder.write("short.jsonl", R"({"text": "The sea"})");
  Trainer reader({.file = folder.write("run.json", lora_json(R"(, "data": {"format": "jsonl",
      "path": "rows.jsonl", "validation": {"path": "short.jsonl"}})")),
                  .read_data = true});
  EXPECT_NEAR(reader.evaluate(rows).loss, trainer.evaluate(rows).loss, 1e-5);
  EXPECT_NEAR(reader.evaluate().loss, trainer.evaluate({rows[1]}).loss, 1e-5);
}

TEST(Generating, AContextThatFitsIsNeverRefusedAndCanBeGivenBack) {
  const std::string json = R"({"model": {"type": "transformer", "config": {"model_type": "gpt2",
      "n_layer": 8, "n_embd": 64, "n_head": 1, "n_positions": 4096, "vocab_size": 256}},
      "data": {"sequence": 4}, "train": {"batch": 1}})";
  const Bytes least = minimum_budget(json);
  Trainer trainer({.json = json});
  trainer.reserve_context(2060);
  Trainer tight({.budget = trainer.plan().predicted_peak + mib, .json = json});
  EXPECT_EQ(tight.generate(std::string(2050, 'a'), {.tokens = 2}).ids.size(), 2);
  EXPECT_THROW(tight.set_budget(least + mib), BudgetError);
  tight.reserve_context(8);
  tight.set_budget(least + mib);
  EXPECT_ERROR(tight.generate(std::string(70'000, 'a')), "takes at most 65536");
}

TEST(Keys, EachThatAHostsTrainerDoesNotUseIsNamed) {
  const std::string json = R"({"data": {"format": "synthetic", "samples": 9}, "loss": "mse",
      "output": {"dir": "o"}, "train": {"epochs": 1, "validate_every": 1}, "optimizer": {"lr": 1}})";
  const auto unused = [&](TrainerOptions options) {
    std::vector<std::string> keys;
    options.json = json;
    options.log = [&](const std::string& line) {
      keys.push_back(line.substr(9, line.find(" is not used") - 9));
    };
    const Trainer trainer(deep_mlp(), options);
    EXPECT_EQ(trainer.warnings().size(), keys.size());
    return keys;
  };
  EXPECT_THAT(unused({.read_data = true}), ElementsAre("output", "train.validate_every"));
  EXPECT_THAT(unused({.own_loss = true, .own_optimizer = true}),
              ElementsAre("output", "train.validate_every", "loss", "optimizer", "data.format",
                          "data.samples", "train.epochs"));
  for (const char* data : {R"({"standardize": true})", R"({"sequense": 8})", R"("rows.jsonl")"})
    EXPECT_THAT(Trainer({.json = lora_json(std::string(R"(, "data": )") + data)}).warnings(),
                ElementsAre(HasSubstr(" is not used")));
}

}  // namespace
}  // namespace snug
