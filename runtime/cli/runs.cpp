// The subcommands that plan, train and measure a run, and the progress that they show.
module;
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <filesystem>
#include <format>
#include <functional>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

module snug.cli;

import snug.tune;

namespace snug::cli {
namespace {

using namespace std::chrono_literals;

std::string clock_time(double seconds) {
  const auto whole = static_cast<Index>(seconds);
  if (whole < 3600) return std::format("{}:{:02}", whole / 60, whole % 60);
  return std::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

Index terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

/// Shows a run on standard error: a bar on a terminal, and otherwise a line now and then.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  ~Progress() { clear(); }

  void show(const UpdateReport& update) {
    const double weight = std::max(1 / static_cast<double>(++updates_), 0.05);
    seconds_per_step_ += weight * (update.seconds - seconds_per_step_);
    const bool notable = updates_ == 1 || update.step == update.total_steps || update.validation;
    if (!notable && Clock::now() - shown_ < (terminal_ ? 100ms : 5s)) return;
    shown_ = Clock::now();

    const double rate = static_cast<double>(update.samples) / seconds_per_step_;
    const std::string figures = std::format(
        "{}/{}  loss {}  {:.{}f} samples/s  {} left  peak {}", update.step, update.total_steps,
        update.loss ? std::format("{:.4f}", *update.loss) : "none", rate, rate < 10 ? 2 : 0,
        clock_time(seconds_per_step_ * static_cast<double>(update.total_steps - update.step)),
        format_bytes(peak_resident_bytes()));
    clear();
    if (!terminal_) std::cerr << "step " + figures + '\n';
    if (update.validation && update.step < update.total_steps)
      std::cerr << std::format("validation at step {}: {}\n", update.step,
                               to_text(*update.validation));
    if (terminal_) draw(update, figures);
  }

  /// What a long job is at.
  void show(const std::string& task) {
    if (!terminal_ && Clock::now() - shown_ < 5s) return;
    shown_ = Clock::now();
    clear();
    say(terminal_ ? task : task + '\n');
    drawn_ = terminal_;
  }

  /// Takes the bar away, so that a line can be printed.
  void clear() {
    if (drawn_) std::cerr << "\r\033[K";
    drawn_ = false;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void draw(const UpdateReport& update, const std::string& figures) {
    namespace option = indicators::option;
    // Drawn aside first: the library pads to the width of standard output, which may be a file.
    const Index columns = terminal_columns() - 1;
    std::ostringstream line;
    indicators::ProgressBar bar{
        option::BarWidth{std::clamp<Index>(columns - std::ssize(figures) - 3, 5, 30)},
        option::MaxProgress{update.total_steps}, option::PostfixText{figures},
        option::Stream{line}};
    bar.set_progress(update.step);
    std::string text = line.str();
    text.erase(text.find_last_not_of(" \r\n") + 1);
    std::cerr << text.substr(0, columns);
    drawn_ = true;
  }

  bool terminal_ = isatty(STDERR_FILENO) != 0;
  bool drawn_ = false;
  Clock::time_point shown_ = Clock::now();
  Index updates_ = 0;            ///< since this process started
  double seconds_per_step_ = 0;  ///< a moving average
};

config::Run run_of(const Arguments& arguments) {
  return config::load_run(arguments.file, arguments.overrides);
}

Listener training_listener(const Ranks& ranks, Progress& progress) {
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
      {arguments.report, arguments.trace}, training_listener(ranks, progress));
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
      .full = arguments.full,
      .overrides = arguments.overrides,
      .training = {arguments.resume, arguments.overwrite, arguments.new_data, arguments.dry_run},
      .recordings = {arguments.report}};
  Progress progress;
  const TuneReport report = tune_run(options, ranks, training_listener(ranks, progress),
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
  config::Run run = run_to_apply(arguments, /*reads_data=*/true);
  if (!arguments.inputs.empty()) validate_on(run, arguments.inputs);
  const EvalReport report = evaluate_run(std::move(run), arguments.weights, {.notice = notice});
  show((arguments.json ? to_json(report) : to_text(report)) + '\n');
  return Done;
}

}  // namespace snug::cli
