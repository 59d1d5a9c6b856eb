module;
#include <algorithm>
#include <array>
#include <boost/json.hpp>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <format>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.weights;

namespace snug::data {
namespace {

namespace json = boost::json;
using enum Encoding::Kind;

constexpr std::uint64_t largest_header = 100'000'000;
constexpr Index most_values = 4'000'000;  // a tensor has about eight
constexpr Bytes length_size = sizeof(std::uint64_t);

constexpr std::array<std::pair<std::string_view, Encoding>, 11> encodings{
    {{"F32", {Float, 4}},
     {"F16", {Float, 2}},
     {"BF16", {BrainFloat, 2}},
     {"F64", {Float, 8}},
     {"I64", {Signed, 8}},
     {"I32", {Signed, 4}},
     {"I16", {Signed, 2}},
     {"I8", {Signed, 1}},
     {"U16", {Unsigned, 2}},
     {"U8", {Unsigned, 1}},
     {"BOOL", {Unsigned, 1}}}};

struct Entry {
  Encoding encoding;
  Shape shape;
  Bytes begin;  ///< from the start of the data
  Bytes end;
};

json::object read_header(const File& file, Bytes& data_offset) {
  std::uint64_t length = 0;
  file.read(0, std::as_writable_bytes(std::span(&length, 1)));
  if (length > largest_header)
    throw InputError(std::format(
        "{} is not a safetensors file: it claims a header of {} bytes, and the limit is {}",
        file.name(), length, largest_header));
  data_offset = length_size + static_cast<Bytes>(length);
  if (data_offset > file.size()) throw InputError(file.name() + " is truncated inside its header");
  try {
    require_json_values(text_of(file, length_size, data_offset), most_values);
  } catch (const InputError& error) {
    throw InputError(
        std::format("{} is not a safetensors file: its header is no JSON object that "
                    "Snug reads ({})",
                    file.name(), error.what()));
  }
  std::string text(length, '\0');
  file.read(length_size, std::as_writable_bytes(std::span(text)));
  boost::system::error_code error;
  json::value header = json::parse(text, error);
  if (!header.is_object())
    throw InputError(file.name() + " is not a safetensors file: its header is no JSON object");
  return std::move(header.get_object());
}

Entry read_entry(const json::value& fields) {
  const std::string_view dtype = fields.at("dtype").as_string();
  const auto* known =
      std::ranges::find(encodings, dtype, [](const auto& row) { return row.first; });
  if (known == encodings.end())
    throw InputError("has dtype " + std::string(dtype) + ", which Snug does not read");
  const auto extents = json::value_to<std::vector<Index>>(fields.at("shape"));
  const auto [begin, end] = json::value_to<std::pair<Bytes, Bytes>>(fields.at("data_offsets"));
  const Shape shape(extents);
  if (begin < 0 || end < begin ||
      std::ranges::any_of(
          extents, [](Index n) { return n < 0; }) ||
      end - begin != checked_multiply(shape.elements(), known->second.size))
    throw InputError("has offsets that do not match its shape");
  return {known->second, shape, begin, end};
}

Metadata metadata_of(const json::value& entries) {
  Metadata metadata;
  if (entries.is_object())
    for (const auto& entry : entries.get_object())
      if (entry.value().is_string()) metadata[entry.key()] = entry.value().get_string();
  return metadata;
}

/// Entry by entry: a tree of them all would take several times the memory.
std::string header_of(const std::vector<NamedTensor>& tensors, const Metadata& metadata) {
  const auto member = [](std::string_view key, const json::value& value) {
    return ',' + json::serialize(json::string_view(key)) + ':' + json::serialize(value);
  };
  std::string text = R"({"__metadata__":{"format":"pt")";
  for (const auto& [key, value] : metadata) text += member(key, json::string(value));
  text += '}';
  for (Bytes offset = 0; const NamedTensor& value : tensors) {
    const auto extents = value.shape.extents();
    text += member(value.name,
                   json::object{{"dtype", traits_of(value.dtype).name},
                                {"shape", json::array(extents.begin(), extents.end())},
                                {"data_offsets", json::array{offset, offset + value.bytes()}}});
    offset += value.bytes();
  }
  text += '}';
  text.resize(align_up(std::ssize(text), length_size), ' ');
  return text;
}

}  // namespace

Safetensors open_safetensors(const std::filesystem::path& path) {
  const auto file = std::make_shared<const File>(File::open(path));
  Bytes data_offset = 0;
  Safetensors result;
  std::vector<std::pair<Bytes, Bytes>> ranges;
  for (const auto& item : read_header(*file, data_offset)) {
    const std::string name(item.key());
    if (name == "__metadata__") {
      result.metadata = metadata_of(item.value());
      continue;
    }
    const auto fault = [&](const std::string& what) {
      return InputError(std::format(R"({}: tensor "{}" {})", file->name(), name, what));
    };
    Entry entry{};
    try {
      entry = read_entry(item.value());
    } catch (const boost::system::system_error&) {
      throw fault("lacks a proper dtype, shape or data_offsets");
    } catch (const InputError& error) {
      throw fault(error.what());
    }
    result.tensors.emplace(
        name, Array(file, checked_add(data_offset, entry.begin), entry.shape, entry.encoding));
    ranges.emplace_back(entry.begin, entry.end);
  }

  std::ranges::sort(ranges);
  ranges.emplace_back(file->size() - data_offset, 0);
  for (Bytes covered = 0; const auto& [begin, end] : ranges)
    if (begin != std::exchange(covered, end))
      throw InputError(file->name() + " is damaged: its tensors overlap or leave a hole");
  return result;
}

void write_safetensors(const std::filesystem::path& path, std::vector<NamedTensor> tensors,
                       const Metadata& metadata, bool sealed) {
  // Wider types first, so that each tensor is aligned for readers that map the file.
  std::ranges::stable_sort(tensors, std::greater{},
                           [](const NamedTensor& tensor) { return size_of(tensor.dtype); });
  std::uint32_t crc = 0;
  if (sealed)
    tensors.push_back({seal_name, {}, DType::I32, [&](const ByteSink& put) {
                         put(std::as_bytes(std::span(&crc, 1)));
                       }});
  const std::string header = header_of(tensors, metadata);
  const std::uint64_t length = header.size();

  File::replace(path, [&](File& file) {
    const ByteSink put = [&](std::span<const std::byte> bytes) {
      file.append(bytes);
      if (sealed) crc = extend_crc(crc, bytes);
    };
    put(std::as_bytes(std::span(&length, 1)));
    put(std::as_bytes(std::span(header)));
    for (const NamedTensor& tensor : tensors) tensor.write(put);
  });
}

void check_seal(const std::filesystem::path& path) {
  const File file = File::open(path);
  std::uint32_t crc = 0;
  file.read_all([&](std::span<const std::byte> part) { crc = extend_crc(crc, part); });
  constexpr std::uint32_t residue = 0x2144DF1C;  // the CRC of any bytes that end with their own
  if (crc != residue) throw InputError(file.name() + " is damaged: its checksum is wrong");
}

}  // namespace snug::data
