// The subcommands that plan, train and measure a run.
module;
#include <filesystem>
#include <format>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <utility>
#include <vector>

module snug.cli;

import snug.tune;
import :progress;

namespace snug::cli {
namespace {

config::Run run_of(const Arguments& arguments) {
  return config::load_run(arguments.file, arguments.overrides);
}

Listener training_listener(const Ranks& ranks, const Arguments& arguments, Progress& progress) {
  // A run does not outlive the program that reads its updates.
  Listener listener{.should_stop = [] { return stop_signal() != 0 || !std::cout; }};
  listener.planned = [&](const PlanReport& plan) {
    if (ranks.leads()) say(summary(plan));
    stop_on_signals();
  };
  if (ranks.leads()) {
    listener.notice = [&](const std::string& message) {
      progress.clear();
      notice(message);
    };
    listener.updated = [&](const UpdateReport& update) {
      if (arguments.updates) {
        progress.clear();
        show(to_json(update) + '\n');
      }
      progress.show(update);
    };
  }
  return listener;
}

int status_of(const TrainReport& report) {
  constexpr int signalled = 128;
  return report.stopped ? signalled + stop_signal() : Done;
}

int train_among(Ranks& ranks, const Arguments& arguments) {
  Progress progress;
  const TrainReport report = train_recorded(
      run_of(arguments), ranks, {arguments.resume, arguments.overwrite, arguments.new_data},
      {arguments.report, arguments.trace}, training_listener(ranks, arguments, progress));
  progress.clear();
  if (ranks.leads()) say(to_text(report) + '\n');
  if (ranks.leads() && arguments.json) show(to_json(report) + '\n');
  return status_of(report);
}

int tune_among(Ranks& ranks, const Arguments& arguments) {
  const TuneOptions options{
      .model = arguments.model,
      .data = arguments.inputs,
      .out = arguments.out,
      .budget = arguments.size,
      .target = arguments.target,
      .full = arguments.full,
      .overrides = arguments.overrides,
      .training = {arguments.resume, arguments.overwrite, arguments.new_data, arguments.dry_run},
      .recordings = {arguments.report}};
  Progress progress;
  const TuneReport report = tune_run(options, ranks, training_listener(ranks, arguments, progress),
                                     [](const TunePreview& preview) { say(to_text(preview)); });
  progress.clear();
  if (!arguments.dry_run) say(to_text(report.training) + '\n' + to_text(report));
  if (arguments.json) show(to_json(report) + '\n');
  return status_of(report.training);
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

config::Run run_to_apply(const Arguments& arguments, bool reads_data) {
  std::vector<std::string> overrides = arguments.overrides;
  if (arguments.size) overrides.push_back("memory.budget=" + *arguments.size);
  return config::find_run(arguments.file, overrides, reads_data);
}

int tune(const Arguments& arguments) { return on_ranks(tune_among, arguments); }
int train(const Arguments& arguments) { return on_ranks(train_among, arguments); }
int plan(const Arguments& arguments) { return on_ranks(plan_among, arguments); }
int compare(const Arguments& arguments) { return on_ranks(compare_among, arguments); }

int eval(const Arguments& arguments) {
  config::Run run = run_to_apply(arguments, /*reads_data=*/arguments.inputs.empty());
  if (!arguments.inputs.empty()) validate_on(run, arguments.inputs);
  const EvalReport report = evaluate_run(std::move(run), arguments.weights, {.notice = notice});
  show((arguments.json ? to_json(report) : to_text(report)) + '\n');
  return Done;
}

}  // namespace snug::cli
