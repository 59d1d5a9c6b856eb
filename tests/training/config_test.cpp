#include <variant>

#include "expect_error.hpp"
#include "rig.hpp"

namespace snug {
namespace {

constexpr const char* minimal = R"({
  "model": {"type": "sequential", "input": [4], "layers": [{"type": "linear", "out": 2}]},
  "data": {"format": "npy", "inputs": "x.npy", "targets": "/data/y.npy"},
  "train": {"steps": 3}
})";

config::Run with(const std::vector<std::string>& overrides) { return run_of(minimal, overrides); }

TEST(Config, FillsInDefaults) {
  const config::Run run = with({});
  EXPECT_EQ(run.optimizer.type, "adamw");
  EXPECT_TRUE(run.data.shuffle);
  EXPECT_FALSE(run.memory.budget || run.checkpointing.strategy || run.accumulation.micro_batch);
}

TEST(Config, ResolvesPathsFromItsOwnFolder) {
  const Workspace folder;
  const config::Run run = config::load_run(folder.write("runs/run.json", minimal));
  EXPECT_EQ(run.data.source.inputs, folder / "runs/x.npy");
  EXPECT_EQ(run.data.source.targets, "/data/y.npy");
}

TEST(Config, AcceptsWhatEditorsSave) {
  const std::string loose = std::string("// a comment\r\n") + minimal + " // and no new line";
  EXPECT_EQ(run_of("\xEF\xBB\xBF" + loose).train.steps, 3);
  EXPECT_EQ(run_of(std::string("// a carriage return ends it\r") + minimal).train.steps, 3);
  std::string utf16 = "\xFF\xFE";
  for (const char letter : loose) utf16 += {letter, '\0'};
  EXPECT_EQ(run_of(utf16).train.steps, 3);
  EXPECT_EQ(with({R"(train={"steps": 1e3, /* why not */ "batch": 8.0,})"}).train.steps, 1000);
}

TEST(Config, OverridesReachIntoListsAndFallBackToStrings) {
  const config::Run run = with({"model.layers.0.out=7", "memory.budget=1.5 GiB"});
  EXPECT_EQ(std::get<config::Sequential>(run.model.family).layers[0].out, 7);
  EXPECT_EQ(run.memory.budget, 1536 * mib);
}

TEST(Config, AnyTwoSizesGiveTheThird) {
  EXPECT_EQ(with({"accumulation.steps=4", "accumulation.micro_batch=8"}).train.batch, 32);
  EXPECT_EQ(with({"accumulation.steps=4", "train.batch=100"}).accumulation.micro_batch, 25);
  EXPECT_EQ(
      with({"accumulation.steps=4", "train.batch=100", "accumulation.micro_batch=32"}).train.batch,
      100);
  EXPECT_ERROR(with({"accumulation.steps=2", "train.batch=100", "accumulation.micro_batch=32"}),
               "takes 4");
  EXPECT_ERROR(with({"train.batch=4", "accumulation.micro_batch=8"}), "more than train.batch");
}

TEST(Config, NamesTheKeyAtFault) {
  for (const auto& [change, message] : std::vector<std::pair<std::string, std::string>>{
           {"memory.bugdet=1G", R"(memory.bugdet is an unknown key; did you mean "budget"?)"},
           {"model.layers.0.type=linaer",
            R"(model.layers[0].type cannot be "linaer"; did you mean "linear"?)"},
           {"model.layers.0.out=0",
            "model.layers[0].out must be a whole number of at least 1, not 0"},
           {R"(model.layers=[{"type": "linear"}, {"type": "relu"}])",
            "model.layers[0].out is required"},
           {"train.steps=1.5", "train.steps must be a whole number"},
           {"train.epochs=2", "steps or epochs, not both"},
           {"optimizer.lr=-1", "optimizer.lr must be a number that is not negative"},
           {"optimizer.momentum=0.9", R"(optimizer.momentum is for the type "sgd", not "adamw")"},
           {"data.sequence=8", "data.sequence is only for a transformer"},
           {"memory.budget=lots", R"(memory.budget: "lots" is not a size)"},
           {"memory=3", "memory must be an object"},
           {"data.validation=1", "data.validation must be an object, or a fraction below 1"},
           {"version=2", "newer than this Snug"},
           {"model.layers.3.out=1", "no index into a list of 1"},
           {R"(model.layers=[{"type": "repeat", "times": 1e9, "layers": [{"type": "relu"}]}])",
            "more than 10000 layers"},
       })
    EXPECT_ERROR(with({change}), message);  // NOLINT(modernize-type-traits): there is none.
}

TEST(Config, RefusesRepeatedKeysAndBadSyntax) {
  EXPECT_ERROR(run_of(R"({"model": {"layers": [{}, {"out": 1, "out": 2}]}})"),
               "model.layers[1].out is repeated");
  EXPECT_ERROR(run_of("{\n  \"a\": 1\n  \"b\": 2}"), "line 3, column 3");
  EXPECT_ERROR(run_of("{}\n {}"), "line 2, column 2: not valid JSON (text after the end)");
  EXPECT_ERROR(run_of(R"({"a\u0062": 1, "ab": 2})"), "the key ab is repeated");
  EXPECT_ERROR(run_of(""), "empty");
  EXPECT_ERROR(run_of(std::string(10'000, '[')), "not valid JSON");
}

TEST(Model, NamesTheLayerThatDoesNotFit) {
  const auto build = [](const std::string& input, const std::string& layers) {
    program_of(synthetic_run(R"({"type": "sequential", "input": )" + input + R"(, "layers": [)" +
                             layers + "]}"));
  };
  const std::string linear = R"({"type": "linear", "out": 3})";
  EXPECT_ERROR(build("[8]", linear + R"(, {"type": "conv2d", "out": 4, "kernel": 3})"),
               "model.layers[1] (layer 1, conv2d): it needs an input of [channels, height, width], "
               "but gets [3]");
  EXPECT_ERROR(build("[8]", R"({"type": "residual", "layers": [)" + linear + "]}"),
               "give [3], but its shortcut gives [8]");
  EXPECT_ERROR(build("[1, 2, 2]", R"({"type": "conv2d", "out": 4, "kernel": 3})"),
               "larger than its 2x2 image");
  EXPECT_ERROR(build("[3, 4, 4]", R"({"type": "conv2d", "out": 4, "kernel": 1, "groups": 2})"),
               "must divide its 3 input");
  EXPECT_ERROR(build("[8]", R"({"type": "group_norm", "groups": 3})"),
               "must divide its 8 channels");
  EXPECT_ERROR(
      build("[8]", R"({"type": "repeat", "times": 2, "share": true, "layers": [)" + linear + "]}"),
      R"("0.weight" is [3, 8], but here it would have to be [3, 3])");
  EXPECT_ERROR(build("[2, 8]", linear), "one score per class");
  EXPECT_ERROR(build("[8]", R"({"type": "relu"})"), "nothing to train");
  EXPECT_ERROR(program_of(with({"model.freeze=1.*"})), "matches no weight");
}

}  // namespace
}  // namespace snug
