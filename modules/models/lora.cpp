module;
#include <cmath>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>

module snug.models;

namespace snug::nn {

std::optional<std::string> weight_of_peft(std::string name) {
  for (const char* copy : {".original_module.", ".modules_to_save."})
    if (name.find(copy) != std::string::npos) return std::nullopt;
  if (name.starts_with(peft_prefix)) name.erase(0, peft_prefix.size());
  constexpr std::string_view wrapper = ".base_layer.";
  if (const auto at = name.find(wrapper); at != std::string::npos)
    name.replace(at, wrapper.size(), ".");
  return name;
}

TensorId Adapters::adapt(const std::string& layer, TensorId x, TensorId y) {
  const auto found = lora_.layers.find(layer);
  if (found == lora_.layers.end()) return y;
  const Index rank = found->second.rank;
  const Index in = graph_.type(x).shape[-1];
  const Index out = graph_.type(y).shape[-1];
  const TensorId down =
      graph_.parameter(layer + std::string(lora_down), {rank, in},
                       {Init::Law::Uniform, 1 / std::sqrt(static_cast<float>(in))});
  const TensorId up = graph_.parameter(layer + std::string(lora_up), {out, rank}, {});
  if (mode_ == Mode::Train) {
    // The scope decides the mask, and the layer's own may be that of a dropout after it.
    std::string scope = std::exchange(graph_.site().scope, layer + ".lora_dropout");
    x = ops::dropout(graph_, x, lora_.dropout);
    graph_.site().scope = std::move(scope);
  }
  x = ops::scale(graph_, ops::linear(graph_, x, down, std::nullopt), lora_.scale(found->second));
  return ops::add(graph_, y, ops::linear(graph_, x, up, std::nullopt));
}

void Adapters::finish() {
  for (const TensorId id : graph_.persistent_tensors())
    if (Graph::Tensor& tensor = graph_.tensor(id);
        !is_adapter(tensor.name) && !lora_.trained.contains(tensor.name))
      tensor.trainable = false;
}

}  // namespace snug::nn
