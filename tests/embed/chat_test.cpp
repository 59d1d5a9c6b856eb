// A host's strings, for a model with a chat template.
#include <filesystem>
#include <format>
#include <string>
#include <vector>

#include "language_models.hpp"

import snug.config;

namespace snug {
namespace {

class HostChat : public testing::Test {
 protected:
  HostChat() {
    std::filesystem::copy(bf16_folder, folder / "m");
    folder.write("m/chat_template.jinja",
                 "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>"
                 "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}");
    folder.write("rows.jsonl", R"({"prompt": "Who?", "completion": "The keeper."})");
  }

  Trainer trainer(const std::string& data = "", bool read_data = false) const {
    const std::string json =
        std::format(R"({{"model": {{"type": "transformer", "path": "m"}}, "threads": 1,
                         "train": {{"batch": 1}}, "data": {{{}}}}})",
                    data);
    return Trainer({.file = folder.write("run.json", json), .read_data = read_data});
  }

  static Generation answer(Trainer& of, const std::string& prompt) {
    return of.generate(prompt, {.tokens = 6});
  }

  const Workspace folder;
  const std::vector<TextRow> rows{{"Who?", "The keeper."}};
  const std::string rendered = "<|im_start|>user\nWho?<|im_end|><|im_start|>assistant\n";
};

TEST_F(HostChat, StringsAreWrappedAsTheRowsOfAFileAre) {
  Trainer wrapping = trainer();
  const double loss = wrapping.step(rows).loss;
  EXPECT_EQ(loss, trainer(R"("format": "jsonl", "path": "rows.jsonl")", true).step().loss);
  EXPECT_NE(loss, trainer(R"("chat": false)").step(rows).loss);
  wrapping.save_model(folder / "out");
  EXPECT_EQ(config::recorded_layout(folder / "out"), config::PromptLayout::Template);
}

TEST_F(HostChat, APlainPromptIsTreatedAsTrainingWas) {
  Trainer plain = trainer(R"("chat": false)");
  Trainer wrapping = trainer();
  EXPECT_NE(answer(plain, "Who?").ids, answer(plain, rendered).ids);
  EXPECT_EQ(answer(wrapping, "Who?").ids, answer(plain, rendered).ids);
  EXPECT_EQ(answer(wrapping, rendered).ids, answer(plain, rendered).ids);
  for (Trainer* each : {&plain, &wrapping}) each->step({TextRow("The sea")});
  EXPECT_EQ(answer(wrapping, "Who?").ids, answer(plain, "Who?").ids);
}

TEST_F(HostChat, APlainPromptIsTreatedAsLoadedWeightsLearned) {
  Trainer plain = trainer(R"("chat": false)");
  plain.step(rows);
  plain.save_model(folder / "out");
  Trainer loaded = trainer();
  loaded.load_weights(folder / "out/model.safetensors");
  EXPECT_EQ(answer(loaded, "Who?").ids, answer(plain, "Who?").ids);
}

TEST_F(HostChat, ALongPromptCanBeCancelledWhileItIsRead) {
  int asked = 0;
  Trainer host({.file = folder.write("run.json", R"({"train": {"batch": 1}, "data": {"sequence": 8},
                    "model": {"type": "transformer", "path": "m",
                              "config": {"max_position_embeddings": 2048}}})"),
                .cancelled = [&] { return ++asked < 0; }});
  std::string prompt;
  for (int word = 0; word < 600; ++word) prompt += " the";
  host.generate(prompt, {.tokens = 1});
  EXPECT_GT(asked, 2);
}

TEST_F(HostChat, ASnapshotThatWasTrainedWithoutTheTemplateGoesOnSo) {
  Trainer plain = trainer(R"("chat": false)");
  plain.step(rows);
  plain.save(folder / "snapshot");
  Trainer resumed = trainer();
  resumed.load(folder / "snapshot");
  EXPECT_EQ(resumed.step(rows).loss, plain.step(rows).loss);
}

}  // namespace
}  // namespace snug
