module;
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

export module snug.os:subprocess;

export namespace snug {

struct ChildOutcome {
  std::vector<std::string> messages;
  /// Why the job did not return, as in "crashed (Segmentation fault)".
  std::optional<std::string> failure;
};

using SendMessage = std::function<void(std::string_view)>;

/// Runs `job` in a copy of this process, which must have no other thread, and kills it after
/// `seconds`. What it prints goes to standard error.
ChildOutcome run_in_child(const std::function<void(const SendMessage&)>& job, double seconds);

/// Starts this program anew, and returns its standard output. Its messages are dropped. Throws
/// Error if a signal ends it.
std::string output_of_self(std::vector<std::string> arguments);

enum class ToolOutput : std::uint8_t {
  Captured,  ///< both streams
  Shown      ///< its standard error is this process's, and its standard output is dropped
};

struct ToolResult {
  bool succeeded = false;
  std::string output;
};

/// Runs the program `words[0]` from PATH, with each "NAME=value" of `settings` in its environment.
/// None if there is no such program. It ends with this process, and never counts in its peak.
std::optional<ToolResult> run_tool(std::vector<std::string> words,
                                   std::vector<std::string> settings, ToolOutput output);

}  // namespace snug
