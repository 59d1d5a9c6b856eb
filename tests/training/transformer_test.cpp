#include <cmath>
#include <format>
#include <limits>

#include "expect_error.hpp"
#include "rig.hpp"

namespace snug {
namespace {

config::Run run_with(const std::string& config, const std::string& more = "") {
  return synthetic_run(R"({"type": "transformer", "config": {)" + config + "}" + more + "}");
}

constexpr const char* small_llama = R"("model_type": "llama", "vocab_size": 32, "hidden_size": 8,
    "num_attention_heads": 2, "num_hidden_layers": 1, "max_position_embeddings": 12)";

TEST(TiledLoss, TheWholeLogitsNeverExist) {
  constexpr Bytes tokens = 1024;
  constexpr Bytes logits = tokens * 49'152 * size_of(DType::F32);
  const Program program = program_of(run_with(R"("model_type": "gpt2", "vocab_size": 49152,
      "n_embd": 16, "n_head": 2, "n_layer": 1, "n_positions": 256)"));
  const Choice choice = find_plan(Catalog(), request_for(program, 4, 4, "none")).choice;
  EXPECT_LT(choice.plan.arena_bytes - choice.plan.floor, logits / 16);
}

TEST(EarlyUpdates, LeaveFewGradientsLiveAtOnce) {
  const Program program = program_of(run_with(R"("model_type": "gpt2", "vocab_size": 50000,
      "n_embd": 256, "n_head": 2, "n_layer": 12, "n_positions": 8)"));
  const Choice choice = find_plan(Catalog(), request_for(program, 1, 1, "none")).choice;
  const Bytes weights = choice.plan.floor / 3;
  EXPECT_LT(choice.plan.arena_bytes - choice.plan.floor, weights / 10);
}

TEST(Transformer, EveryOpCanBeTimedOnZeros) {
  for (const std::string family : {"gpt2", "llama"}) {
    const std::string sizes =
        family == "gpt2"
            ? R"("n_embd": 8, "n_head": 2, "n_layer": 1, "n_positions": 5)"
            : R"("hidden_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1, "max_position_embeddings": 5)";
    const Graph graph =
        program_of(
            run_with(std::format(R"("model_type": "{}", "vocab_size": 2049, {})", family, sizes),
                     R"(, "lora": {"alpha": 3})"))
            .graph;
    EXPECT_EQ(time_ops(graph, 2).size(), graph.nodes().size());
  }
}

TEST(TiledLoss, StopsAtALossThatIsNotFinite) {
  for (const char* frozen : {"", R"(, "freeze": "model.*")"}) {
    std::string config = small_llama;
    const Program program =
        program_of(run_with(config.replace(config.find("32"), 2, "2049"), frozen));
    Rig rig(program, request_for(program, 2, 2, "none"));
    rig.scalar("model.norm.weight") = std::numeric_limits<float>::infinity();
    const auto before = rig.state();
    EXPECT_THROW(rig.update(*data::synthetic_dataset(2, RandomKey(0), program.format), 0, 2),
                 ops::NonFiniteLoss);
    EXPECT_TRUE(rig.state() == before);
  }
}

TEST(Tiles, StartAsTheWholeTableWould) {
  Graph graph(Cpu{});
  const Init init{Init::Law::Normal, 1};
  std::vector<float> tiled(15);
  for (const TensorId id : graph.tiled_parameter("table", {5, 3}, init, 2)) {
    const Graph::Tensor& tile = graph.tensors()[id];
    nn::initialize(tile, 7, 0,
                   {reinterpret_cast<std::byte*>(&tiled[3 * tile.first_row()]), tile.type.shape});
  }
  std::vector<float> whole(15);
  nn::initialize({.name = "table", .init = init}, 7, 0,
                 {reinterpret_cast<std::byte*>(whole.data()), {5, 3}});
  EXPECT_EQ(tiled, whole);
}

TEST(Tiles, StartAlikeInPiecesThatCutThePaddingRow) {
  Graph graph(Cpu{});
  const Graph::Tensor& tile =
      graph.tensors()[graph.tiled_parameter("table", {6, 3}, {Init::Law::Normal, 1, 0, 4}, 3)[1]];
  std::vector<float> whole(9);
  std::vector<float> pieces(9);
  nn::initialize(tile, 7, 0, {reinterpret_cast<std::byte*>(whole.data()), {9}});
  for (const Slice piece : {Slice{0, 2}, {2, 2}, {4, 5}})
    nn::initialize(tile, 7, piece.first,
                   {reinterpret_cast<std::byte*>(&pieces[piece.first]), {piece.count}});
  EXPECT_EQ(pieces, whole);
  for (Index at = 0; at < 9; ++at) EXPECT_EQ(whole[at] == 0, at / 3 == 1) << at;
}

TEST(Transformer, RefusesByNameWhatIsNotImplemented) {
  for (const auto& [keys, message] : std::vector<std::pair<std::string, std::string>>{
           {R"("rope_scaling": {"rope_type": "proportional"})",
            R"(rope_type is "proportional", which is not)"},
           {R"("rope_scaling": {"type": "su"})", R"(rope_scaling.type is "su")"},
           {R"("rope_parameters": {"partial_rotary_factor": 0.5})", "partial_rotary_factor is not"},
           {R"("rope_scaling": {"rope_type": "llama3"})", "rope_scaling.factor is required"},
           {R"("is_causal": false)", "is_causal is false, which is not"},
           {R"("rope_theta": 5, "rope_parameters": {"rope_theta": 6})", "would give way"},
           {R"("rope_interleaved": true)", "rope_interleaved is not implemented"},
           {R"("quantization_config": {"bits": 4})", "quantization_config is not implemented"},
           {R"("hidden_act": "mish")", R"(hidden_act cannot be "mish")"},
           {R"("head_dim": 3)", "an even number"},
           {R"("num_key_value_heads": 3)", "must divide num_attention_heads"},
           {R"("hiden_act": "silu")", R"(did you mean "hidden_act")"},
       })
    // NOLINTNEXTLINE(modernize-type-traits): there is none.
    EXPECT_ERROR(run_with(std::string(small_llama).append(",").append(keys)), message);
  EXPECT_ERROR(run_with(R"("model_type": "mixtral")"), R"("mixtral", which is not implemented)");
  EXPECT_ERROR(program_of(run_with(small_llama, R"(, "lora": {"targets": ["q_prj"]})")),
               "k_proj, o_proj, q_proj");
  EXPECT_ERROR(program_of(run_with(small_llama, R"(, "lora": {"targets": ["proj"]})")),
               "is no linear layer");
}

TEST(Transformer, NamesAMisspeltKeyBeforeTheFaultThatItCauses) {
  EXPECT_ERROR(run_with(R"("model_type": "gpt2", "n_embd": 10, "n_hed": 2)"), R"(mean "n_head"?)");
  EXPECT_ERROR(run_with(R"("model_type": "gpt2", "hidden_size": 12)"), "is an unknown key");
}

// A snapshot resumes only if these are what it recorded.
TEST(Transformer, EachFamilyKeepsTheWordingOfItsSettings) {
  const auto recorded = [](const std::string& keys) {
    std::string text;
    for (const auto& [key, value] : config::settings_of(run_with(keys)))
      if (key.starts_with("model.config."))
        text += key.substr(key.rfind('.') + 1) + "=" + value + " ";
    return text;
  };
  EXPECT_EQ(recorded(R"("model_type": "gpt2", "activation_function": "gelu_fast")"),
            "activation_function=gelu_new attn_pdrop=0.1 embd_pdrop=0.1 layer_norm_epsilon=1e-05 "
            "n_embd=768 n_head=12 n_inner=3072 n_layer=12 n_positions=1024 resid_pdrop=0.1 "
            "scale_attn_weights=true tie_word_embeddings=true vocab_size=50257 ");
  EXPECT_EQ(recorded(R"("model_type": "llama", "head_dim": 4)"),
            "attention_bias=false attention_dropout=0 head_dim=4 hidden_act=silu hidden_size=4096 "
            "intermediate_size=11008 mlp_bias=false num_attention_heads=32 num_hidden_layers=32 "
            "num_key_value_heads=32 pad_token_id=-1 rms_norm_eps=1e-06 rope_parameters=1 0.01 "
            "tie_word_embeddings=false vocab_size=32000 ");
}

TEST(Transformer, ACacheIsOfNoUseOnceItIsOverwrittenOrRotatedOtherwise) {
  const config::Run run = run_with(R"("model_type": "phi3", "head_dim": 2, "sliding_window": 10,
      "original_max_position_embeddings": 20,
      "rope_scaling": {"type": "longrope", "short_factor": [1], "long_factor": [2]})");
  const auto& model = std::get<config::Transformer>(run.model.family);
  EXPECT_EQ(model.reusable_tokens(10, 4, 12), 4);
  EXPECT_EQ(model.reusable_tokens(11, 4, 12), 0);
  EXPECT_EQ(model.reusable_tokens(19, 19, 20), 19);
  EXPECT_EQ(model.reusable_tokens(20, 20, 21), 0);
  EXPECT_EQ(model.reusable_tokens(21, 21, 22), 21);
}

TEST(Transformer, LinearRopeScalingDividesTheFrequencies) {
  const config::Run run =
      run_with(std::string(small_llama) +
               R"(, "rope_theta": 100, "rope_scaling": {"type": "linear", "factor": 4})");
  EXPECT_THAT(std::get<config::Transformer>(run.model.family).attention[0].rotation->frequencies,
              testing::ElementsAre(testing::FloatEq(0.25F), testing::FloatEq(0.025F)));
}

}  // namespace
}  // namespace snug
