// The binary formats. A safetensors header is an input's first part, and its length is filled in.
#include <zlib.h>

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "targets.hpp"

import snug.tables;
import snug.snapshots;
import snug.weights;

namespace snug::fuzz {
namespace {

template <class Number>
std::string bytes_of(Number number) {
  return {reinterpret_cast<const char*>(&number), sizeof number};
}

/// A header that does not start as JSON brings its own length.
std::string safetensors_of(std::string_view header, std::string_view values) {
  std::string file = header.starts_with('{') ? bytes_of<std::uint64_t>(header.size()) : "";
  return file.append(header).append(values);
}

/// Its start and its end, since a gzipped one may be large.
void read_ends(const data::Array& array) {
  const Index count = array.shape().elements();
  std::vector<float> first(std::min<Index>(count, 5000));
  std::vector<double> last(first.size());
  try {
    array.read(0, first);
    array.read(count - std::ssize(last), last);
  } catch (const InputError&) {
    require(false, "an array that opens can be read");
  }
}

void read_sample(const data::Dataset& dataset, Index row, const data::SampleFormat& format) {
  std::vector<std::byte> input(format.input.shape.elements() * size_of(format.input.dtype()));
  std::vector<std::byte> target(format.target.shape.elements() * size_of(format.target.dtype()));
  dataset.read(row, {input.data(), format.input.shape, format.input.dtype()},
               {target.data(), format.target.shape, format.target.dtype()});
}

/// As the inputs of a model, and then as its classes too.
void learn_from(const data::Array& array) {
  read_ends(array);
  if (array.shape().rank() == 0 || array.shape().without_front().elements() > 5000) return;
  const Shape row = array.shape().without_front();
  const data::SampleFormat format{{row}, {row, 200}};
  read_sample(*data::array_dataset(array, {}, 0.5F, format), array.shape()[0] - 1, format);
  if (array.shape().elements() <= 5000)
    read_sample(*data::array_dataset(array, array, 1, format), 0, format);
}

/// The columns that a model remembers, at work on a table.
void prepare(const std::string& stored, std::string_view table) {
  const data::SampleFormat format{{{2}}, {{}, 3}};
  const data::Preparation saved = data::parse_preparation(stored, format);
  for (const std::vector<float>& numbers : {saved.scaling.mean, saved.scaling.factor})
    require(std::ranges::all_of(numbers, [](float number) { return std::isfinite(number); }),
            "a scaling is finite");
  const std::filesystem::path file = file_of("table.csv", table);
  const data::TableOptions options{.targets = {Index{-1}}};
  for (const data::DatasetPtr& rows :
       {data::open_table_inputs(file, options, format.input, &saved.schema),
        data::open_table(file, options, format, &saved.schema).dataset})
    read_sample(*data::scaled(rows, saved.scaling, saved.target_scaling), 0, format);
}

}  // namespace

void npy(std::string_view input) { learn_from(data::open_npy(file_of("array.npy", input))); }
void idx(std::string_view input) { learn_from(data::open_idx(file_of("array.idx", input))); }

/// A header, its values, and perhaps an index that calls that file "shard".
void safetensors(std::string_view input) {
  const auto [header, values, index] = parts_of<3>(input);
  const std::filesystem::path shard = file_of("shard", safetensors_of(header, values));
  for (const auto& [name, array] :
       data::open_weights(index.empty() ? shard : file_of("index.json", index)).tensors)
    read_ends(array);
}

/// A header, its values up to the checksum, which is made right, and a table to predict for.
void snapshot(std::string_view input) {
  const auto [header, values, table] = parts_of<3>(input);
  const std::string body = safetensors_of(header, values);
  const auto crc = crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size());
  const auto file = file_of("snapshot", body + bytes_of(static_cast<std::uint32_t>(crc)));

  const Snapshot saved = read_snapshot(file);
  const auto& [step, applied, position] = saved.progress;
  require(std::max({step, applied, position.epoch, position.sample}) < INT64_MAX / 2,
          "a run can count on from a snapshot");
  changes_since(saved, {{"model", "sequential"}});
  const auto [tensors, metadata] = open_state(file, Contents::Weights);
  for (const auto& [name, array] : tensors) read_ends(array);
  if (metadata.contains("snug.table")) prepare(metadata.at("snug.table"), table);
}

}  // namespace snug::fuzz
