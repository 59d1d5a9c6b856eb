module;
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

}  // namespace snug
