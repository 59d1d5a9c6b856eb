// What the `snug` command does, without its printing.
module;
#include <filesystem>
#include <optional>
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

struct Placement {
  bool fits = false;
  bool proven_impossible = false;
  Bytes height = 0;       ///< of the lowest packing found
  Bytes lower_bound = 0;  ///< the most bytes that are live at once
  std::vector<std::string> ids;
  std::vector<Bytes> offsets;
  std::string table;  ///< the file's, with an offset column
};

/// Offsets for the buffers in a CSV file; see docs/reference/solve-and-pack.md.
Placement pack_buffers(const std::filesystem::path& file, std::optional<Bytes> capacity,
                       double effort);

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
