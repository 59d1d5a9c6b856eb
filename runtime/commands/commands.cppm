// What the `snug` command does, without its printing.
module;
#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

export module snug.commands;

export import snug.config;
export import snug.mpi;
export import snug.os;
export import snug.plugins;
export import snug.report;
export import snug.solve;
export import snug.distributed;
export import snug.jobs;
export import snug.snapshots;
export import :comparison;
export import :recording;

export namespace snug {

struct CheckResult {
  std::string name;
  bool passed = false;
  std::string detail;
};

/// Runs the conformance suite on a plugin with those options, in a child process that gets
/// `seconds`. This process must have no other thread.
std::vector<CheckResult> check_plugin(const std::filesystem::path& file, const std::string& options,
                                      double seconds);

}  // namespace snug

namespace snug {

/// Runs one named check, which throws to fail, and otherwise returns what it has to say.
using Checker = std::function<bool(const std::string& name, const std::function<std::string()>&)>;

void check_strategy(const Catalog& catalog, const Plugin& plugin, const std::string& options,
                    const Checker& check);
void check_schedule(const Plugin& plugin, const std::string& options, const Checker& check);

}  // namespace snug
