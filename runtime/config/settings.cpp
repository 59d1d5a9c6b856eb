// Snapshots store this text and a resumed run compares it, so the wording of a key is for keeps.
module;
#include <array>
#include <cstddef>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <variant>
#include <vector>

module snug.config;

namespace snug::config {
namespace {

template <class Enum>
std::string word(Enum value, const std::vector<const char*>& words) {
  return words.at(static_cast<std::size_t>(value));
}

std::string text_of(const Columns::Column& column) {
  return std::visit([](const auto& name) { return std::format("{}", name); }, column);
}

std::string describe(const Layer& layer) {
  const Layer plain{};
  std::string text = layer.type_name;
  const auto add = [&]<class T>(const char* key, T Layer::* member) {
    if (layer.*member == plain.*member) return;
    if constexpr (requires { layer.*member == plain.kernel; })
      text += std::format(" {}={}x{}", key, (layer.*member)[0], (layer.*member)[1]);
    else
      text += std::format(" {}={}", key, layer.*member);
  };
  add("out", &Layer::out);
  add("kernel", &Layer::kernel);
  add("stride", &Layer::stride);
  add("padding", &Layer::padding);
  add("groups", &Layer::groups);
  add("bias", &Layer::bias);
  add("p", &Layer::p);
  return layer.shares_back > 0 ? text + " shared" : text;
}

class Writer {
 public:
  Settings settings;

  template <class T>
  void set(const std::string& key, const T& value) {
    settings[key] = std::format("{}", value);
  }

  void add(const std::vector<Layer>& layers, const std::string& prefix) {
    for (std::size_t index = 0; index < layers.size(); ++index) {
      const std::string key = std::format("{}.{}", prefix, index);
      set(key, describe(layers[index]));
      add(layers[index].layers, key + ".layers");
      add(layers[index].shortcut, key + ".shortcut");
    }
  }

  void add(const Sequential& model) {
    set("model", "sequential");
    set("model.input", to_string(model.input));
    add(model.layers, "model.layers");
  }

  void add(const Transformer& model) {
    const bool gpt2 = model.family == Transformer::Family::Gpt2;
    // Under the key that the family has for it, if any.
    const auto key = [&](const char* in_gpt2, const char* in_llama, const auto& value) {
      if (const char* name = gpt2 ? in_gpt2 : in_llama)
        set(std::string("model.config.") + name, value);
    };
    set("model", gpt2 ? "gpt2" : "llama");
    key("vocab_size", "vocab_size", model.vocabulary);
    key("n_positions", nullptr, model.positions);
    key("n_embd", "hidden_size", model.width);
    key("n_layer", "num_hidden_layers", model.blocks);
    key("n_head", "num_attention_heads", model.heads);
    key(nullptr, "num_key_value_heads", model.key_heads);
    key(nullptr, "head_dim", model.head_width);
    key("n_inner", "intermediate_size", model.inner_width);
    key("activation_function", "hidden_act",
        word(model.activation, {"relu", "gelu", "gelu_new", "silu", "tanh", "sigmoid"}));
    key("resid_pdrop", nullptr, model.residual_dropout);
    key("embd_pdrop", nullptr, model.embedding_dropout);
    key("attn_pdrop", "attention_dropout", model.attention_dropout);
    key("layer_norm_epsilon", "rms_norm_eps", model.norm_epsilon);
    key("scale_attn_weights", nullptr, model.scale_attention);
    key("tie_word_embeddings", "tie_word_embeddings", model.tie_head);
    key(nullptr, "attention_bias", model.attention_bias);
    key(nullptr, "mlp_bias", model.mlp_bias);
    key(nullptr, "pad_token_id", model.padding.value_or(-1));
    // Few digits, since the last ones depend on the maths library.
    for (const float frequency : model.frequencies)
      extend("model.config.rope_parameters", std::format("{:.3g}", frequency));
    if (!model.lora) return;
    set("model.lora.rank", model.lora->rank);
    set("model.lora.alpha", model.lora->alpha);
    for (const std::string& target :
         std::set(model.lora->targets.begin(), model.lora->targets.end()))
      extend("model.lora.targets", target);
  }

  void extend(const std::string& key, const std::string& item) {
    if (!item.empty()) settings[key] += (settings[key].empty() ? "" : " ") + item;
  }

  void add(const Optimizer& optimizer, const Train& train) {
    set("optimizer.type", word(optimizer.type, {"adamw", "sgd"}));
    set("optimizer.lr", optimizer.lr);
    set("optimizer.weight_decay", optimizer.weight_decay);
    set("optimizer.momentum", optimizer.momentum);
    set("optimizer.betas", std::format("[{}, {}]", optimizer.betas[0], optimizer.betas[1]));
    set("optimizer.eps", optimizer.eps);
    if (optimizer.clip_norm) set("optimizer.clip_norm", *optimizer.clip_norm);
    set("optimizer.warmup_steps", optimizer.warmup_steps);
    // The length of a run matters only to a rate that decays over it.
    if (optimizer.schedule != Optimizer::Schedule::Constant)
      set("optimizer.schedule",
          std::format("{} to {} over {} {}", word(optimizer.schedule, {"", "linear", "cosine"}),
                      optimizer.min_lr, train.steps ? *train.steps : *train.epochs,
                      train.steps ? "steps" : "epochs"));
  }

  void add(const Data& data) {
    const Source& source = data.source;
    set("data.format", word(source.format, {"npy", "idx", "csv", "text", "jsonl", "synthetic"}));
    for (const Columns::Column& column : source.columns.targets)
      extend("data.target", text_of(column));
    for (const Columns::Column& column : source.columns.ignore)
      extend("data.ignore", text_of(column));
    set("data.truncate", source.truncate);
    set("data.shuffle", data.shuffle);
    set("data.scale", data.source.scale);
    set("data.validation", data.held_out);
    if (data.source.sequence) set("data.sequence", *data.source.sequence);
  }

  void add(const Accumulation& accumulation) {
    set("accumulation.schedule", accumulation.schedule);
    set("accumulation.options", accumulation.options);
    set("accumulation.mode", accumulation.mean ? "mean" : "sum");
    set("accumulation.scale_lr", word(accumulation.scale_lr, {"none", "linear", "sqrt"}));
  }
};

}  // namespace

Settings settings_of(const Run& run) {
  Writer writer;
  std::visit([&](const auto& family) { writer.add(family); }, run.model.family);
  for (const std::string& pattern : std::set(run.model.freeze.begin(), run.model.freeze.end()))
    writer.extend("model.freeze", pattern);
  writer.add(run.optimizer, run.train);
  writer.add(run.data);
  writer.add(run.accumulation);
  writer.set("seed", run.seed);
  writer.set("loss", word(run.loss, {"cross_entropy", "mse", "bce_with_logits"}));
  writer.set("train.batch", run.train.batch);
  return writer.settings;
}

}  // namespace snug::config
