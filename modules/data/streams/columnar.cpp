// Formats that data sets are published in, and that need a large library to read.
module;
#include <array>
#include <filesystem>
#include <format>
#include <span>
#include <string>
#include <string_view>

module snug.streams;

namespace snug::data {
namespace {

using namespace std::string_view_literals;

struct Columnar {
  const char* name;
  std::string_view start;
  std::string_view end;
  const char* reader;  ///< Python, from the file `f` to a DataFrame
};

constexpr std::array<Columnar, 3> formats{{
    {"a Parquet", "PAR1", "\0PAR1"sv, "pandas.read_parquet(f)"},
    {"an Arrow", "ARROW1\0\0"sv, "ARROW1", "pandas.read_feather(f)"},
    {"an Arrow", "\xFF\xFF\xFF\xFF", "\xFF\xFF\xFF\xFF\0\0\0\0"sv,
     "pyarrow.ipc.open_stream(f).read_pandas()"},
}};

bool has_at(const File& file, Bytes offset, std::string_view magic) {
  std::string found(magic.size(), '\0');
  file.read(offset, std::as_writable_bytes(std::span(found)));
  return found == magic;
}

std::string for_shell(const std::string& word) {
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string{letter};
  return quoted + "'";
}

}  // namespace

void refuse_columnar(const File& file) {
  for (const auto& [name, start, end, reader] : formats) {
    const Bytes tail = file.size() - std::ssize(end);
    if (tail < std::ssize(start) || !has_at(file, 0, start) || !has_at(file, tail, end)) continue;
    throw InputError(std::format(
        "{} is {} file, which Snug does not read; with pandas and pyarrow installed, this converts "
        "it to JSONL (for a table of numbers, use to_csv): python3 -c 'import sys, pandas, "
        "pyarrow; "
        R"(f, out = sys.argv[1:]; {}.to_json(out, orient="records", lines=True)' {} {})",
        file.name(), name, reader, for_shell(file.name()),
        for_shell(std::filesystem::path(file.name()).replace_extension("jsonl"))));
  }
}

}  // namespace snug::data
