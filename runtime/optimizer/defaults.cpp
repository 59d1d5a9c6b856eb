module;
#include <algorithm>
#include <format>
#include <optional>
#include <string>
#include <variant>
#include <vector>

module snug.optimizer;

namespace snug {
namespace {

/// At the usual rate, a few updates would undo what such a model knows.
bool tunes_every_weight(const config::Model& model) {
  const auto* transformer = std::get_if<config::Transformer>(&model.family);
  return transformer != nullptr && model.weights && !transformer->lora;
}

}  // namespace

void adopt_optimizer_defaults(config::Run& run) {
  config::Optimizer& optimizer = run.optimizer;
  const Plugin plugin = Catalog(run.plugins).find(PluginKind::Optimizer, optimizer.type);
  const OptimizerDefaults& defaults = plugin.defaults;
  optimizer.options = with_defaults(plugin, optimizer.options);
  optimizer.weight_decay = optimizer.weight_decay.value_or(defaults.weight_decay);
  if (!optimizer.lr_is_default) return;
  if (optimizer.min_lr > defaults.learning_rate)
    throw InputError(std::format(
        R"(optimizer.min_lr must be a number from 0 to optimizer.lr, which is {} for "{}")",
        defaults.learning_rate, optimizer.type));
  optimizer.lr = tunes_every_weight(run.model)
                     ? std::max(defaults.fine_tuning_rate, optimizer.min_lr)
                     : defaults.learning_rate;
}

}  // namespace snug
