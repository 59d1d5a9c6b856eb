module;
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <format>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <optional>
#include <sstream>
#include <string>

module snug.cli;

import :progress;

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

}  // namespace

Progress::Progress() : terminal_(isatty(STDERR_FILENO) != 0) {}

void Progress::show(const UpdateReport& update) {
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

void Progress::show(const std::string& task) {
  if (!terminal_ && Clock::now() - shown_ < 5s) return;
  shown_ = Clock::now();
  clear();
  say(terminal_ ? task : task + '\n');
  drawn_ = terminal_;
}

void Progress::clear() {
  if (drawn_) std::cerr << "\r\033[K";
  drawn_ = false;
}

void Progress::draw(const UpdateReport& update, const std::string& figures) {
  namespace option = indicators::option;
  // Drawn aside first: the library pads to the width of standard output, which may be a file.
  const Index columns = terminal_columns() - 1;
  std::ostringstream line;
  indicators::ProgressBar bar{
      option::BarWidth{std::clamp<Index>(columns - std::ssize(figures) - 3, 5, 30)},
      option::MaxProgress{update.total_steps}, option::PostfixText{figures}, option::Stream{line}};
  bar.set_progress(update.step);
  std::string text = line.str();
  text.erase(text.find_last_not_of(" \r\n") + 1);
  std::cerr << text.substr(0, columns);
  drawn_ = true;
}

}  // namespace snug::cli
