module;
#include <atomic>
#include <chrono>
#include <csignal>
#include <initializer_list>

module snug.cli;

namespace snug::cli {
namespace {

using Clock = std::chrono::steady_clock;

std::atomic<int> first_signal = 0;
std::atomic<Clock::time_point> first_interrupt = Clock::time_point::max();
std::atomic<bool> is_interrupted = false;

void note(int number) {
  int none = 0;
  first_signal.compare_exchange_strong(none, number);
  if (number != SIGINT) return;
  // A wrapper passes on what the terminal has sent too, so a quick repeat is not the user's.
  Clock::time_point first = Clock::time_point::max();
  const Clock::time_point now = Clock::now();
  if (first_interrupt.compare_exchange_strong(first, now) || now - first < std::chrono::seconds(1))
    return;
  std::signal(SIGINT, SIG_DFL);
  std::raise(SIGINT);
}

}  // namespace

void stop_on_signals() {
  // Batch systems warn with the user's two and with SIGXCPU, and a failing power supply with
  // SIGPWR.
  for (const int number : {SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGXCPU, SIGALRM, SIGPWR})
    std::signal(number, note);
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) std::signal(SIGHUP, note);  // nohup means that it goes on
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends whatever reads the progress, such as tee
}

int stop_signal() { return first_signal; }

Interruption::Interruption() {
  is_interrupted = false;
  std::signal(SIGINT, [](int) { is_interrupted = true; });
}

Interruption::~Interruption() { std::signal(SIGINT, SIG_DFL); }

bool Interruption::has_come() { return is_interrupted; }

}  // namespace snug::cli
