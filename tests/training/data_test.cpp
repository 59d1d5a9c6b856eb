#include <array>
#include <cmath>
#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "expect_error.hpp"
#include "workspace.hpp"

import snug.folders;
import snug.text;
import snug.weights;

namespace snug::data {
namespace {

using namespace std::string_literals;
using testing::ElementsAre;

std::string npy(const std::string& type, const std::string& shape, const std::string& bytes,
                bool fortran = false, char version = 1) {
  const std::string header = "{'descr': '" + type +
                             "', 'fortran_order': " + (fortran ? "True" : "False") +
                             ", 'shape': " + shape + ", }\n";
  std::string length(version == 1 ? 2 : 4, '\0');
  length[0] = static_cast<char>(header.size());
  return "\x93NUMPY"s + version + '\0' + length + header + bytes;
}

std::string safetensors(const std::string& header, const std::string& bytes) {
  std::string length(8, '\0');
  length[0] = static_cast<char>(header.size());
  return length + header + bytes;
}

std::vector<float> floats(const Array& array) {
  std::vector<float> values(array.shape().elements());
  array.read(0, std::span(values));
  return values;
}

class Data : public testing::Test {
 protected:
  Array from_npy(const std::string& content) {
    return open_npy(folder.write(std::to_string(count++) + ".npy", content));
  }
  DatasetPtr text(const std::string& content, Index length, Index vocabulary = 256) const {
    return text_dataset("text", std::array{folder.write("text", content).string()},
                        {{{length}, vocabulary}, {{length}, vocabulary}});
  }

  Workspace folder;
  int count = 0;
};

TEST_F(Data, NpyReadsEveryNumericType) {
  EXPECT_THAT(floats(from_npy(npy("|u1", "(2,)", "\x01\xFF"))), ElementsAre(1, 255));
  EXPECT_THAT(floats(from_npy(npy("|i1", "(2,)", "\x01\xFF", false, 2))), ElementsAre(1, -1));
  EXPECT_THAT(floats(from_npy(npy("|b1", "(2,)", "\x01\0"s, false, 3))), ElementsAre(1, 0));
  EXPECT_THAT(floats(from_npy(npy(">i2", "(1,)", "\xFF\xFE"))), ElementsAre(-2));
  EXPECT_THAT(floats(from_npy(npy("<u4", "(1L,)", "\0\0\0\x80"s))), ElementsAre(0x1p31));
  EXPECT_THAT(floats(from_npy(npy("<i8", "()", std::string(8, '\xFF')))), ElementsAre(-1));
  EXPECT_THAT(floats(from_npy(npy("<f2", "(3,)", "\0\xC1\x01\0\0\x7C"s))),
              ElementsAre(-2.5, 0x1p-24, INFINITY));
  EXPECT_THAT(floats(from_npy(npy(">f4", "(1,)", "\x3F\xC0\0\0"s))), ElementsAre(1.5));
  EXPECT_THAT(floats(from_npy(npy(">f8", "(1,)", "\x3F\xF8\0\0\0\0\0\0"s))), ElementsAre(1.5));
}

TEST_F(Data, NpyReadsFortranOrder) {
  // numpy.arange(12).reshape(2, 3, 2), with the first axis changing fastest.
  const std::string bytes{0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11};
  EXPECT_THAT(floats(from_npy(npy("|u1", "(2, 3, 2)", bytes, true))),
              ElementsAre(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11));
}

TEST_F(Data, NpyRefusesWhatItCannotRead) {
  EXPECT_ERROR(from_npy(npy("|O", "(1,)", "12345678")), "dtype |O");
  EXPECT_ERROR(from_npy(npy("<c8", "(1,)", "12345678")), "dtype <c8");
  EXPECT_ERROR(from_npy(npy("<f4", "(-1,)", "")), "damaged shape");
  EXPECT_ERROR(from_npy(npy("<f4", "(9999999999999, 9999999999999)", "")), "truncated");
  EXPECT_ERROR(from_npy("a,b\n1,2\n3,4\n"), "not an NPY file");
  EXPECT_ERROR(open_npy(folder / "absent.npy"), "absent.npy: No such file");
}

TEST_F(Data, EveryPrefixOfAFileIsRefusedByName) {
  const auto check = [&](const std::string& whole, auto open) {
    open(folder.write("whole", whole));
    for (std::size_t size = 0; size < whole.size(); ++size)
      EXPECT_ERROR(open(folder.write("cut", whole.substr(0, size))), "cut is ") << size;
  };
  check(npy("<i2", "(2,)", "abcd"), open_npy);
  check("\0\0\x08\x02\0\0\0\x01\0\0\0\x02xy"s, open_idx);
  check(safetensors(R"({"w":{"dtype":"F32","shape":[1],"data_offsets":[0,4]}})", "abcd"),
        open_safetensors);
}

TEST_F(Data, SafetensorsReadsUnalignedScalarAndEmptyTensors) {
  const auto [arrays, metadata] = open_safetensors(folder.write(
      "w",
      safetensors(
          R"({"a":{"dtype":"BF16","shape":[],"data_offsets":[0,2]},"b":{"dtype":"F32","shape":[1],"data_offsets":[2,6]},)"
          R"("c":{"dtype":"F64","shape":[0,3],"data_offsets":[2,2]}})",
          "\xC0\x3F\0\0\x20\x40"s)));
  EXPECT_THAT(floats(arrays.at("a")), ElementsAre(1.5));
  EXPECT_THAT(floats(arrays.at("b")), ElementsAre(2.5));
  EXPECT_THAT(floats(arrays.at("c")), ElementsAre());
}

TEST_F(Data, SafetensorsRefusesADamagedHeader) {
  const auto open = [&](const std::string& entry) {
    open_safetensors(folder.write("w", safetensors(R"({"w":)" + entry + "}", "12345678")));
  };
  EXPECT_ERROR(open(R"({"dtype":"F32","shape":[1],"data_offsets":[4,8]})"), "hole");
  EXPECT_ERROR(open(R"({"dtype":"F32","shape":[1],"data_offsets":[0,8]})"),
               "do not match its shape");
  EXPECT_ERROR(open(R"({"dtype":"F8_E4M3","shape":[8],"data_offsets":[0,8]})"), "F8_E4M3");
  EXPECT_ERROR(open(R"({"dtype":"F32","shape":"wide"})"), "lacks a proper");
}

TEST_F(Data, ArraysMustSuitTheModel) {
  const auto open = [&](const std::string& shape, const std::string& labels) {
    return array_dataset(from_npy(npy("|u1", shape, std::string(24, 1))),
                         from_npy(npy("|i1", "(" + std::to_string(labels.size()) + ",)", labels)),
                         1, {{{3, 2, 2}}, {{}, 4}});
  };
  EXPECT_EQ(open("(2, 12)", {3, -100})->size(), 2);
  EXPECT_ERROR(open("(2, 2, 2, 3)", {0, 1}), "the model needs inputs of shape [2, 3, 2, 2]");
  EXPECT_ERROR(open("(2, 12)", {0, 4}), "row 1 (from 0) holds 4");
  EXPECT_ERROR(open("(2, 12)", {-1, 0}), "row 0 (from 0) holds -1");
  EXPECT_ERROR(open("(2, 12)", {0, 1, 2}), "has 2 rows");
}

TEST_F(Data, TextNeedsOneMoreByteThanAWindow) {
  for (const std::size_t size : {0, 1, 512})
    EXPECT_ERROR(text(std::string(size, 'a'), 512), "needs 513");
  EXPECT_EQ(text(std::string(513, 'a'), 512)->size(), 1);
  EXPECT_ERROR(text("abé", 2, 128), "holds the byte 195");
}

TEST_F(Data, TextRunsAcrossFilesInNameOrder) {
  folder.write("corpus/b/one", "defg");
  folder.write("corpus/a", "abc");
  folder.write("corpus/aa", "");
  folder.write("corpus/.git/index", "hidden");
  const auto files =
      files_in(std::array{folder / "corpus"}, [](const auto&) { return std::nullopt; }, {});
  const auto dataset = text_dataset("text", files, {{{2}, 256}, {{2}, 256}});
  ASSERT_EQ(dataset->size(), 3);
  std::array<std::int32_t, 4> tokens{};
  const TensorView pair{reinterpret_cast<std::byte*>(tokens.data()), {2, 2}, DType::I32};
  dataset->read(1, pair.row(0), pair.row(1));
  EXPECT_THAT(tokens, ElementsAre('c', 'd', 'd', 'e'));
}

TEST(Order, IsAnEvenPermutation) {
  for (const Index size : {1, 2, 3, 16, 17, 1000}) {
    const Order order(size, RandomKey(size));
    std::set<Index> seen;
    for (Index i = 0; i < size; ++i) seen.insert(order[i]);
    EXPECT_EQ(std::ssize(seen), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
  std::array<int, 5> firsts{};
  for (int seed = 0; seed < 5000; ++seed) ++firsts.at(Order(5, RandomKey(seed))[0]);
  EXPECT_THAT(firsts, testing::Each(testing::AllOf(testing::Gt(900), testing::Lt(1100))));
}

}  // namespace
}  // namespace snug::data
