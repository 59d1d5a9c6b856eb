// The `snug` command: what each of its subcommands does and prints.
module;
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

export module snug.cli;

export import snug.report;
import snug.commands;

export namespace snug::cli {

/// The command line. Each subcommand reads the fields that it has options for.
struct Arguments {
  std::filesystem::path file;
  std::filesystem::path inputs;
  std::vector<std::string> overrides;
  bool json = false;
  bool resume = false;
  bool overwrite = false;
  bool new_data = false;
  bool updates = false;
  bool probabilities = false;
  std::optional<std::filesystem::path> report;
  std::optional<std::filesystem::path> trace;
  std::int64_t rows = 3;
  bool measure = false;
  std::vector<std::string> budgets;
  std::optional<std::filesystem::path> weights;
  std::optional<std::string> size;  ///< a budget or a capacity
  std::string strategy = "auto";
  std::optional<double> seconds;
  std::optional<std::filesystem::path> check;  ///< a plugin
  std::string options = "{}";
  std::string model;  ///< a folder or a hub name
  std::filesystem::path out;
  std::optional<std::string> target;
  bool full = false;
  bool dry_run = false;
  std::optional<std::string> prompt;
  std::optional<std::string> system;
  std::optional<std::int64_t> context;
  std::optional<std::int64_t> tokens;
  double temperature = 0;
  std::optional<std::int64_t> top_k;
  std::optional<double> top_p;
  std::optional<std::uint64_t> seed;
};

using Command = int (*)(const Arguments&);

int tune(const Arguments& arguments);
int train(const Arguments& arguments);
int plan(const Arguments& arguments);
int compare(const Arguments& arguments);
int inspect(const Arguments& arguments);
int eval(const Arguments& arguments);
int predict(const Arguments& arguments);
int generate(const Arguments& arguments);
int chat(const Arguments& arguments);
int tokenize(const Arguments& arguments);
int solve(const Arguments& arguments);
int pack(const Arguments& arguments);
int plugins(const Arguments& arguments);

/// Runs a command, and turns whatever it throws into one message and an exit status.
int run(Command command, Arguments arguments);

/// Prints an error, also as JSON if that was asked for, and returns `status`.
int fail(const std::string& message, Status status, bool json);

}  // namespace snug::cli

namespace snug::cli {

/// Runs a job on the ranks that mpirun started, or alone. They end with one status, and of those
/// that fail, one says why.
int on_ranks(const std::function<int(Ranks&, const Arguments&)>& job, const Arguments& arguments);

/// From now on, a signal that asks the process to end, or warns that it will, is only noted. Just
/// Ctrl-C, when it comes again after a second or more, still ends it at once.
void stop_on_signals();

/// The first that came, or 0.
int stop_signal();

/// While one lives, Ctrl-C is only noted.
class Interruption {
 public:
  Interruption();
  Interruption(const Interruption&) = delete;
  ~Interruption();

  /// Since the latest was made.
  static bool has_come();
};

/// The run of a command that uses a model, with its --budget. See config::find_run.
config::Run run_to_apply(const Arguments& arguments, bool reads_data = false);

/// Valid UTF-8 that cannot move the cursor, colour the screen or reverse a line: such characters
/// get JSON's escapes, so JSON means what it did.
std::string printable(std::string_view text);

/// Call it before anything is printed. Each text below then leaves in one write, as it must under
/// mpirun, which may join a part of a line to the other stream.
void buffer_output();

void show(std::string_view text);  ///< on standard output, and printable
void say(std::string_view text);   ///< on standard error, likewise
void notice(const std::string& message);

/// Standard output for results that a program may read. They are exact, unless a terminal gets
/// them.
class Results {
 public:
  Results();
  Results(const Results&) = delete;
  ~Results();

  /// A character may be split between two pieces.
  void write(std::string_view piece);

 private:
  bool terminal_;
  std::string unfinished_;
};

}  // namespace snug::cli
