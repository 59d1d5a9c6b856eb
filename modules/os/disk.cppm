module;
#include <filesystem>
#include <optional>
#include <string>

export module snug.os:disk;

import snug.core;
import :file;  // unless <filesystem> first comes from there, gcc 16.2 writes a bad module

export namespace snug {

/// What holds the files of an existing folder, such as "tmpfs", if that is memory. `mounts` lists
/// the file systems.
std::optional<std::string> memory_behind(const std::filesystem::path& folder,
                                         const std::filesystem::path& mounts = "/proc/self/mounts");

/// The first of TMPDIR, /var/tmp and the working directory that is on a disk and can be written.
/// Throws InputError if none is.
std::filesystem::path temporary_folder();

/// What `ulimit -f` allows, if it is set.
std::optional<Bytes> largest_file();

}  // namespace snug
