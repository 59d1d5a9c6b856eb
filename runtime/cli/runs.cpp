module;
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <string>
#include <vector>

module snug.cli;

import snug.commands;
import :progress;

namespace snug::cli {
namespace {

config::Run run_of(const Arguments& arguments) {
  return config::load_run(arguments.file, arguments.overrides);
}

int train_among(Ranks& ranks, const Arguments& arguments) {
  Progress progress;
  Listener listener{.should_stop = [] { return stop_signal() != 0; }};
  listener.planned = [&](const PlanReport& plan) {
    if (ranks.leads()) say(summary(plan));
    stop_on_signals();
  };
  if (ranks.leads()) {
    listener.notice = [&](const std::string& message) {
      progress.clear();
      notice(message);
    };
    listener.updated = [&](const UpdateReport& update) { progress.show(update); };
  }
  const TrainReport report = train_recorded(
      run_of(arguments), ranks, {arguments.resume, arguments.overwrite, arguments.new_data},
      {arguments.report, arguments.trace}, listener);
  progress.clear();
  if (ranks.leads()) say(to_text(report) + '\n');
  if (ranks.leads() && arguments.json) show(to_json(report) + '\n');
  constexpr int signalled = 128;
  return report.stopped ? signalled + stop_signal() : Done;
}

int plan_among(Ranks& ranks, const Arguments& arguments) {
  const PlanReport report =
      plan_recorded(run_of(arguments), ranks, {arguments.report, arguments.trace},
                    ranks.leads() ? Listener{.notice = notice} : Listener{});
  if (ranks.leads())
    show(arguments.json ? to_json(report) + '\n' : summary(report) + details(report));
  return Done;
}

int compare_among(const Ranks& ranks, const Arguments& arguments) {
  if (!ranks.alone()) throw InputError("compare tries runs of one process; leave mpirun out");
  CompareOptions options{.file = arguments.file,
                         .overrides = arguments.overrides,
                         .measure = arguments.measure,
                         .page = arguments.report};
  for (const std::string& size : arguments.budgets) options.budgets.push_back(parse_bytes(size));
  Progress progress;
  options.trying = [&](const Alternative& next) {
    progress.show(std::format("trying {} in {}", next.asked, format_bytes(next.budget)));
  };
  const Comparison comparison = compare_run(options);
  progress.clear();
  if (options.page) notice("wrote " + options.page->string());
  show(arguments.json ? to_json(comparison) + '\n' : to_text(comparison));
  return Done;
}

}  // namespace

int train(const Arguments& arguments) { return on_ranks(train_among, arguments); }
int plan(const Arguments& arguments) { return on_ranks(plan_among, arguments); }
int compare(const Arguments& arguments) { return on_ranks(compare_among, arguments); }

int eval(const Arguments& arguments) {
  const EvalReport report = evaluate_run(run_of(arguments), arguments.weights, {.notice = notice});
  show((arguments.json ? to_json(report) : to_text(report)) + '\n');
  return Done;
}

}  // namespace snug::cli
