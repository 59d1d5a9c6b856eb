module;
#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <format>
#include <functional>
#include <optional>
#include <sstream>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

module snug.os;

namespace snug {
namespace {

/// Each message ends with a zero, and this one says that the job returned.
constexpr std::string_view end_marker = "\x04";

void send_messages(const std::function<void(const SendMessage&)>& job, int pipe) noexcept {
  dup2(STDERR_FILENO, STDOUT_FILENO);
  const auto send = [pipe](std::string_view message) {
    const std::string text = std::string(message) + '\0';
    if (write(pipe, text.data(), text.size()) != std::ssize(text)) _exit(1);
  };
  job(send);
  send(end_marker);
}

/// False if the time runs out before the pipe is closed.
bool read_all(int pipe, std::optional<double> seconds, std::string& text) {
  using namespace std::chrono;
  const auto deadline = steady_clock::now() + duration<double>(seconds.value_or(0));
  while (true) {
    const auto left = ceil<milliseconds>(deadline - steady_clock::now()).count();
    if (seconds && left <= 0) return false;
    pollfd waiting{pipe, POLLIN, 0};
    if (poll(&waiting, 1, seconds ? static_cast<int>(left) : -1) <= 0) continue;
    std::array<char, 4096> buffer;
    const ssize_t count = read(pipe, buffer.data(), buffer.size());
    if (count <= 0) return true;
    text.append(buffer.data(), count);
  }
}

struct ChildExit {
  std::string text;  ///< that the child wrote to its pipe
  bool in_time = true;
  int status = 0;
};

struct Child {
  pid_t id;
  int pipe;  ///< to read from
};

/// Calls `body` in a copy of this process, with a pipe to write to.
Child start_child(const std::function<void(int)>& body) {
  std::array<int, 2> ends{};
  const pid_t child = pipe(ends.data()) == 0 ? fork() : -1;
  if (child < 0) throw Error("cannot start a process: " + std::generic_category().message(errno));
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    body(ends[1]);
    _exit(0);
  }
  close(ends[1]);
  return {child, ends[0]};
}

ChildExit fork_and_wait(const std::function<void(int)>& body, std::optional<double> seconds) {
  const auto [child, pipe] = start_child(body);
  ChildExit result;
  result.in_time = read_all(pipe, seconds, result.text);
  close(pipe);
  if (seconds) kill(child, SIGKILL);  // one that has already ended keeps its own status
  waitpid(child, &result.status, 0);
  return result;
}

/// As exec takes them.
std::vector<char*> pointers_to(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::string crash_of(int status) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is one thread.
  return std::format("crashed ({})", strsignal(WTERMSIG(status)));
}

}  // namespace

ChildOutcome run_in_child(const std::function<void(const SendMessage&)>& job, double seconds) {
  const auto [text, in_time, status] =
      fork_and_wait([&](int pipe) { send_messages(job, pipe); }, seconds);

  ChildOutcome outcome;
  std::istringstream messages(text);
  for (std::string message; std::getline(messages, message, '\0');) {
    if (message == end_marker) return outcome;
    outcome.messages.push_back(message);
  }
  if (!in_time)
    outcome.failure = std::format("was still running after {} s", seconds);
  else if (WIFSIGNALED(status))
    outcome.failure = crash_of(status);
  else
    outcome.failure = std::format("ended the process, with status {}", WEXITSTATUS(status));
  return outcome;
}

std::string output_of_self(std::vector<std::string> arguments) {
  const std::string program = std::filesystem::read_symlink("/proc/self/exe");
  arguments.insert(arguments.begin(), program);
  const std::vector<char*> words = pointers_to(arguments);
  const auto exec_self = [&](int pipe) {
    dup2(pipe, STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY | O_CLOEXEC), STDERR_FILENO);
    execv(program.c_str(), words.data());
  };
  const ChildExit result = fork_and_wait(exec_self, std::nullopt);
  if (WIFSIGNALED(result.status)) throw Error("its process " + crash_of(result.status));
  return result.text;
}

std::optional<ToolResult> run_tool(std::vector<std::string> words,
                                   std::vector<std::string> settings, ToolOutput output) {
  constexpr int not_found = 127;
  const auto own = std::ssize(settings);
  for (char** inherited = environ; *inherited != nullptr; ++inherited) {
    const std::string_view name(*inherited, std::strcspn(*inherited, "=") + 1);
    if (std::none_of(settings.begin(), settings.begin() + own,
                     [&](const std::string& setting) { return setting.starts_with(name); }))
      settings.emplace_back(*inherited);
  }
  const std::vector<char*> arguments = pointers_to(words);
  const std::vector<char*> environment = pointers_to(settings);
  std::signal(SIGCHLD, SIG_DFL);  // if it came ignored, the exit status would be lost
  const auto [child, pipe] = start_child([&](int end) {
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);  // the data may be piped in
    dup2(end, STDOUT_FILENO);
    if (output == ToolOutput::Captured) dup2(end, STDERR_FILENO);
    execvpe(arguments[0], arguments.data(), environment.data());
    _exit(not_found);
  });
  ToolResult result;
  read_all(pipe, std::nullopt, result.output);
  close(pipe);
  // The child is never reaped, since the kernel would then add its peak to this process's record.
  siginfo_t end{};
  while (waitid(P_PID, child, &end, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  if (end.si_code == CLD_EXITED && end.si_status == not_found) return std::nullopt;
  result.succeeded = end.si_code == CLD_EXITED && end.si_status == 0;
  return result;
}

}  // namespace snug
