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

TensorId Adapters::adapt(const std::string& layer, TensorId x, TensorId y,
                         const std::optional<ops::Slides>& slides) {
  const auto found = lora_.layers.find(layer);
  if (found == lora_.layers.end()) return y;
  const Index rank = found->second.rank;
  const Index in = graph_.type(x).shape[-1];
  const Index out = graph_.type(y).shape[-1];
  const Shape down_shape =
      slides ? Shape{rank, in, slides->down.kernel, slides->across.kernel} : Shape{rank, in};
  const auto fan_in = static_cast<float>(down_shape.without_front().elements());
  const TensorId down = graph_.parameter(layer + std::string(lora_down), down_shape,
                                         {Init::Law::Uniform, 1 / std::sqrt(fan_in)});
  const TensorId up = graph_.parameter(layer + std::string(lora_up),
                                       slides ? Shape{out, rank, 1, 1} : Shape{out, rank}, {});
  if (mode_ == Mode::Train) {
    // The scope decides the mask, and the layer's own may be that of a dropout after it.
    std::string scope = std::exchange(graph_.site().scope, layer + ".lora_dropout");
    x = ops::dropout(graph_, x, lora_.dropout);
    graph_.site().scope = std::move(scope);
  }
  const auto apply = [&](TensorId to, TensorId weight, const ops::Slides& by) {
    return slides ? ops::conv2d(graph_, to, weight, std::nullopt, by, 1)
                  : ops::linear(graph_, to, weight, std::nullopt);
  };
  x = apply(x, down, slides.value_or(ops::Slides{}));
  return ops::add(graph_, y, apply(ops::scale(graph_, x, lora_.scale(found->second)), up, {}));
}

void Adapters::finish() {
  for (const TensorId id : graph_.persistent_tensors())
    if (Graph::Tensor& tensor = graph_.tensor(id);
        !is_adapter(tensor.name) && !lora_.trained.contains(tensor.name))
      tensor.trainable = false;
}

}  // namespace snug::nn
