// The `snug` command: what each of its subcommands does and prints.
module;
#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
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
  bool probabilities = false;
  std::optional<std::filesystem::path> report;
  std::optional<std::filesystem::path> trace;
  bool measure = false;
  std::vector<std::string> budgets;
  std::optional<std::filesystem::path> weights;
  std::optional<std::string> size;  ///< a budget or a capacity
  std::string strategy = "auto";
  std::optional<double> seconds;
  std::optional<std::filesystem::path> check;  ///< a plugin
  std::string options = "{}";
  std::string prompt;
  std::int64_t tokens = 64;
  double temperature = 0;
  std::optional<std::int64_t> top_k;
};

using Command = int (*)(const Arguments&);

int train(const Arguments& arguments);
int plan(const Arguments& arguments);
int compare(const Arguments& arguments);
int eval(const Arguments& arguments);
int predict(const Arguments& arguments);
int generate(const Arguments& arguments);
int tokenize(const Arguments& arguments);
int solve(const Arguments& arguments);
int pack(const Arguments& arguments);
int plugins(const Arguments& arguments);

/// Runs a command, and turns whatever it throws into one message and an exit status.
int run(Command command, const Arguments& arguments);

/// Prints an error, also as JSON if that was asked for, and returns `status`.
int fail(const std::string& message, Status status, bool json);

}  // namespace snug::cli

namespace snug::cli {

/// Runs a job on the ranks that mpirun started, or alone. They end with one status, and of those
/// that fail, one says why.
int on_ranks(const Arguments& arguments, const std::function<int(Ranks&)>& job);

}  // namespace snug::cli
