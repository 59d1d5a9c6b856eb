module;
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

module snug.core;

namespace snug {
namespace {

// Its address is in this binary, even if another has a copy of the module.
const char marker = 0;

}  // namespace

// The loader's own record will not do: it is a program's argv[0], or a library's relative path.
std::filesystem::path install_prefix() {
  const auto here = reinterpret_cast<std::uintptr_t>(&marker);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> begin >> dash >> end;
    if (begin <= here && here < end)
      return std::filesystem::path(line.substr(line.find('/'))).parent_path().parent_path();
  }
  throw Error("cannot find Snug's plugins: /proc/self/maps is not readable");
}

}  // namespace snug
