module;
#include <algorithm>
#include <array>
#include <format>
#include <functional>
#include <future>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.commands;

import snug.autodiff;
import snug.datasets;
import snug.planner;
import snug.programs;

namespace snug {
namespace {

struct Sample {
  const char* name;
  const char* model;
};

constexpr std::array samples{
    Sample{"32 equal layers", R"({"type": "sequential", "input": [256], "layers": [
      {"type": "repeat", "times": 16, "layers": [{"type": "linear", "out": 256}, {"type": "gelu"}]}]})"},
    Sample{"unequal layers, some shared", R"({"type": "sequential", "input": [64], "layers": [
      {"type": "repeat", "times": 4, "share": true, "layers": [
        {"type": "linear", "out": 1024}, {"type": "relu"}, {"type": "dropout"},
        {"type": "linear", "out": 256}, {"type": "layer_norm"}, {"type": "linear", "out": 64}]}]})"},
    Sample{"a residual CNN", R"({"type": "sequential", "input": [8, 8, 8], "layers": [
      {"type": "repeat", "times": 12, "layers": [{"type": "residual", "layers": [
        {"type": "conv2d", "out": 8, "kernel": 3, "padding": 1}, {"type": "batch_norm"},
        {"type": "relu"}]}]},
      {"type": "global_avg_pool"}]})"},
    Sample{"a GPT-2", R"({"type": "transformer", "config": {"model_type": "gpt2", "n_layer": 8,
      "n_embd": 64, "n_head": 2, "n_positions": 32, "vocab_size": 256}})"},
    Sample{"one layer", R"({"type": "sequential", "input": [4], "layers": [
      {"type": "linear", "out": 2}]})"}};

Problem problem_of(const Sample& sample, const Catalog& catalog) {
  constexpr Index batch = 1024;
  const config::Run run =
      config::parse_host_run(std::format(R"({{"model": {}}})", sample.model), {}, {}, {}).run;
  const Network network = network_of(run.model, input_shape(run, run.data.source));
  return lower(with_update(gradient_program(run, network, {}), run.optimizer, catalog).graph, batch,
               true);
}

struct Quality {
  Bytes peak;
  double extra;  ///< cost, as a share of the baseline's
};

Quality quality_of(const Problem& problem, const Schedule& schedule) {
  return {peak_of(problem, schedule),
          cost_of(problem, schedule) / cost_of(problem, baseline(problem)) - 1};
}

class Examiner {
 public:
  Examiner(const Catalog& catalog, const Plugin& plugin, std::string options)
      : catalog_(catalog), plugin_(plugin), options_(std::move(options)) {}

  /// Asks with budgets from nothing to plenty, and returns how its answers compare with optimal's.
  std::string examine(const Problem& problem) const {
    const Bytes plain = quality_of(problem, baseline(problem)).peak;
    std::optional<Quality> shown;
    for (const Bytes budget : {Bytes{0}, 2 * plain, plain / 2}) shown = best_for(problem, budget);
    if (!shown) shown = best_for(problem, 2 * plain);
    if (!shown) throw InputError("it gives no schedule, even with room for everything");
    std::string text = std::format("{} of {} for {:.1f}% more compute", format_bytes(shown->peak),
                                   format_bytes(plain), 100 * shown->extra);
    if (!problem.layers.empty()) text += "; " + optimal_at(problem, shown->peak);
    return text;
  }

  Answer answer(const Problem& problem, Bytes budget) const {
    Question question{.options = options_, .budget = budget, .effort = 0.02};
    if (plugin_.refines) question.start = baseline(problem);
    return ask(plugin_, problem, question);
  }

 private:
  /// The fastest answer that fits, else the smallest.
  std::optional<Quality> best_for(const Problem& problem, Bytes budget) const {
    const Answer given = answer(problem, budget);
    if (given.schedules != answer(problem, budget).schedules)
      throw InputError("it gives another answer when it is asked again");
    const auto rank = [&](Quality q) { return std::pair(std::max(q.peak, budget), q.extra); };
    std::optional<Quality> best;
    for (const Schedule& schedule : given.schedules) {
      verify_order(problem, schedule);
      const Quality quality = quality_of(problem, schedule);
      if (!best || rank(quality) < rank(*best)) best = quality;
    }
    if (!best && budget == 0)
      throw InputError("it gives no schedule for a budget of 0, so Snug cannot learn its minimum");
    return best;
  }

  std::string optimal_at(const Problem& problem, Bytes peak) const {
    const Outcome rival =
        find_schedule(catalog_, problem, persistent_bytes(problem) + peak, {.strategy = "optimal"});
    if (!rival.fits) return "optimal cannot reach that peak";
    return std::format("optimal needs {:.1f}%",
                       100 * quality_of(problem, rival.choice.schedule).extra);
  }

  const Catalog& catalog_;
  const Plugin& plugin_;
  std::string options_;
};

}  // namespace

void check_strategy(const Catalog& catalog, const Plugin& plugin, const std::string& options,
                    const Checker& check) {
  const Examiner examiner(catalog, plugin, options);
  const Problem first = problem_of(samples[0], catalog);
  const bool starts = check("answers with its options", [&] {
    examiner.answer(first, 0);
    return "";
  });
  if (!starts) return;

  const auto examine = [&](const Problem& problem) {
    try {
      return examiner.examine(problem);
    } catch (const OptionsRefused& refusal) {  // options may suit one model and not another
      return std::string("skipped: ") + refusal.what();
    }
  };
  for (const Sample& sample : samples)
    check(sample.name, [&] { return examine(problem_of(sample, catalog)); });
  check("a graph with no layers", [&] {
    Problem graph = first;
    graph.layers.clear();
    return examine(graph);
  });
  check("two threads at once", [&] {
    const auto ask_often = [&] {
      std::vector<std::vector<Schedule>> answers(8);
      for (auto& schedules : answers) schedules = examiner.answer(first, 8 * mib).schedules;
      return answers;
    };
    const auto alone = ask_often();
    auto other = std::async(std::launch::async, ask_often);
    if (ask_often() != alone || other.get() != alone)
      throw InputError("its answers differ from those that it gives on one thread");
    return "";
  });
}

}  // namespace snug
