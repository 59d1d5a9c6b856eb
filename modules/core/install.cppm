module;
#include <filesystem>

export module snug.core:install;

export namespace snug {

/// The folder above that of bin/snug or lib/libsnug.so, whichever this code is in.
std::filesystem::path install_prefix();

}  // namespace snug
