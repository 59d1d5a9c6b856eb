// No file, however large or broken, may take much memory to read.
#include <malloc.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <format>
#include <new>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include "samples.hpp"

#if !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)  // which bring allocators

namespace {

snug::Bytes held = 0;
snug::Bytes most_held = 0;

}  // namespace

// Out of line, or gcc sees malloc meet delete and warns.
[[gnu::noinline]] void* operator new(std::size_t size) {
  void* block = std::malloc(size);
  if (!block) throw std::bad_alloc();
  held += static_cast<snug::Bytes>(malloc_usable_size(block));
  most_held = std::max(most_held, held);
  return block;
}
[[gnu::noinline]] void operator delete(void* block) noexcept {
  held -= static_cast<snug::Bytes>(malloc_usable_size(block));
  std::free(block);
}
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  operator delete(block);
}

namespace snug::data {
namespace {

template <class Body>
Bytes heap_peak_of(Body body) {
  const Bytes before = most_held = held;
  body();
  return most_held - before;
}

struct Case {
  std::string_view start;
  std::string_view repeated;
  std::string_view end;
  std::string_view outcome = "nothing was thrown";
};

template <class Open>
void expect_to_stream(const Case& file, Open open, Bytes most = 256 * kib) {
  SCOPED_TRACE(std::string(file.start) + std::string(file.repeated));
  std::string text(file.start);
  while (std::ssize(text) < 2 * mib) text += file.repeated;
  const Workspace folder;
  const std::filesystem::path path = folder.write("large", text += file.end);
  EXPECT_LT(heap_peak_of([&] { EXPECT_ERROR(open(path), std::string(file.outcome)); }), most);
}

TEST(Streaming, Tables) {
  for (const Case& file : {
           Case{"x,note,y\n", "1,,a\n", ""},
           Case{"x,note,y\n1,", "long ", ",a\n"},
           Case{"x,note,y\n1,\"", "many\nlines", "\",a\n"},
           Case{"x,note,y\n1,,a", ",", "\n"},
           Case{"x,note,y\n1,\"", "1,,a\n", "", "line 2: a quote is not closed"},
           Case{"", "1,", "1", "cells, but the model takes 1 input"},
           Case{"", "no table ", "", "has no rows of numbers"},
       })
    expect_to_stream(file, [](const std::filesystem::path& path) {
      open_table(path, {.targets = {"y"}, .ignore = {"note"}}, classes(1, 2));
    });
}

TEST(Streaming, Jsonl) {
  for (const Case& file : {
           Case{"", "{\"text\":\"ab\"}\n", ""},
           Case{R"({"text":")", "long ", "\"}"},
           Case{R"({"text":"ab",")", "key ", "\":1}"},
           Case{R"({"text":"ab","more":[)", "\"x\",1.5,", "0]}"},
           Case{R"({"text":")", "open ", "", "line 1: the JSON does not end"},
           Case{R"({"deep":)", "[", "", "too deep"},
           Case{"[", R"({"text":"ab"},)", R"({"text":"ab"}])"},
           Case{R"([{"completion":"ab","prompt":"","output":")", "unused ", "\"}]"},
       })
    expect_to_stream(file, [](const std::filesystem::path& path) {
      open_rows(std::array{path}, tokens(64), {.truncate = true});
    });
}

TEST(Streaming, CsvRows) {
  for (const Case& file : {
           Case{"note,text\n", ",ab\n", ""},
           Case{"text\n\"", "long \"\"\n", "\""},
           Case{"text\n\"", "open ", "", "line 2: a quote is not closed"},
           Case{"text\nab", ",", ""},
       })
    expect_to_stream(
        file,
        [](const std::filesystem::path& path) {
          open_rows(std::array{path}, tokens(64), {.truncate = true, .syntax = {.is_csv = true}});
        },
        512 * kib);
}

TEST(Streaming, TokenizedText) {
  const Tokenizer tokenizer(SNUG_FIXTURES "/tokenizers/smollm2.json");
  for (const Case& file : {Case{"", "no line ends ", ""}, Case{"", "1", ""}, Case{"", "<|end", ""}})
    expect_to_stream(
        file,
        [&](const std::filesystem::path& path) {
          text_dataset("text", std::array{std::string(path)}, tokens(64, 480), tokenizer);
        },
        512 * kib);
}

TEST(Streaming, FortranOrderAtAnyShape) {
  // Each value is its place in the file.
  for (const auto [rows, middle, last] : std::vector<std::array<Index, 3>>{
           {2, 200'000, 1}, {300, 700, 1}, {20'000, 3, 1}, {130, 17, 33}, {3, 150, 150}}) {
    std::vector<float> values(rows * middle * last);
    std::iota(values.begin(), values.end(), 0.0F);
    const std::string header =
        std::format("{{'descr': '<f4', 'fortran_order': True, 'shape': ({}, {}, {})}}", rows,
                    middle, last > 1 ? std::to_string(last) : "");
    std::string file = std::string("\x93NUMPY\1") + '\0' + static_cast<char>(header.size()) + '\0';
    file.append(header).append(reinterpret_cast<const char*>(values.data()), 4 * values.size());
    const Workspace folder;
    const std::filesystem::path path = folder.write("x", file);
    EXPECT_LT(heap_peak_of([&] { open_npy(path).read(0, values); }), 300 * kib) << header;

    std::vector<float> expected;
    for (Index i = 0; i < rows; ++i)
      for (Index j = 0; j < middle; ++j)
        for (Index k = 0; k < last; ++k)
          expected.push_back(static_cast<float>(i + rows * (j + middle * k)));
    EXPECT_TRUE(values == expected) << header;
  }
}

TEST(Streaming, ReadingASampleAllocatesNothing) {
  const DatasetPtr table = table_of("x,y\n1,a\n", {.targets = {"y"}}, classes(1, 2)).dataset;
  const DatasetPtr lines =
      open_rows(std::array{Workspace().write("t", R"({"text":"ab"})")}, tokens(1)).dataset;
  std::vector<float> floats(1);
  std::vector<std::int32_t> inputs(1);
  std::vector<std::int32_t> targets(1);
  EXPECT_EQ(heap_peak_of([&] {
              table->read(0, view_of(floats), view_of(targets));
              lines->read(0, view_of(inputs), view_of(targets));
              lines->length(0);
            }),
            0);
}

}  // namespace
}  // namespace snug::data

#endif
