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
  const char* reader;  ///< Python, from the file `f` to a table of pyarrow
};

constexpr std::array<Columnar, 3> formats{{
    {"a Parquet", "PAR1", "\0PAR1"sv, "pyarrow.parquet.read_table(f)"},
    {"an Arrow", "ARROW1\0\0"sv, "ARROW1", "pyarrow.ipc.open_file(f).read_all()"},
    {"an Arrow", "\xFF\xFF\xFF\xFF", "\xFF\xFF\xFF\xFF\0\0\0\0"sv,
     "pyarrow.ipc.open_stream(f).read_all()"},
}};

bool has_at(const File& file, Bytes offset, std::string_view magic) {
  std::string found(magic.size(), '\0');
  file.read(offset, std::as_writable_bytes(std::span(found)));
  return found == magic;
}

}  // namespace

void refuse_columnar(const File& file) {
  for (const auto& [name, start, end, reader] : formats) {
    const Bytes tail = file.size() - std::ssize(end);
    if (tail < std::ssize(start) || !has_at(file, 0, start) || !has_at(file, tail, end)) continue;
    // A struct has the keys of all its rows, so the nulls go. No file is replaced.
    throw InputError(std::format(
        "{} is {} file, which Snug does not read; with pyarrow installed, this converts it to "
        "JSONL "
        "(a table of numbers needs CSV): python3 -c 'import json, sys, pyarrow.parquet; "
        "f, out = sys.argv[1:]; lean = lambda d: {{k: v for k, v in d.items() if v is not None}}; "
        "rows = json.loads(json.dumps({}.to_pylist(), default=str), object_hook=lean); "
        R"(print(*map(json.dumps, rows), sep="\n", file=open(out, "x"))' {} {})",
        file.name(), name, reader, shell_word(file.name()),
        shell_word(std::filesystem::path(file.name()).replace_extension("jsonl").native())));
  }
}

}  // namespace snug::data
