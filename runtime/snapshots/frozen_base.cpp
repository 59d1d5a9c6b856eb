module;
#include <algorithm>
#include <filesystem>
#include <format>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.snapshots;

import snug.streams;

namespace snug {
namespace {

namespace fs = std::filesystem;

constexpr const char* fingerprint_key = "snug.base.fingerprint";
constexpr const char* folder_key = "snug.base.folder";

/// Where a base may be, the likeliest first.
std::vector<fs::path> places_for(const config::Run& run, const fs::path& snapshot,
                                 const BaseRecord& record) {
  std::vector<fs::path> places;
  if (run.model.weights) places.push_back(*run.model.weights);
  if (const auto* model = std::get_if<config::Transformer>(&run.model.family);
      model && model->folder)
    places.push_back(*model->folder);
  // The model in the snapshot's own output folder has the adapter merged in.
  std::erase_if(places, [&](const fs::path& place) {
    return (run.output.dir && same_file(place, *run.output.dir)) ||
           (is_output_folder(place) && same_file(snapshots_in(place), snapshot.parent_path()));
  });
  if (run.model.trained_on) places.push_back(*run.model.trained_on);
  if (!record.folder.empty()) places.push_back(record.folder);
  return places;
}

std::string advice(const BaseRecord& record) {
  return "set model.path to the model that it was trained on" +
         (record.folder.empty() ? "" : ", which was then in " + record.folder.string());
}

}  // namespace

std::optional<BaseRecord> base_record_in(const data::Metadata& metadata) {
  if (!metadata.contains("snug.snapshot") || !metadata.contains(fingerprint_key))
    return std::nullopt;
  return BaseRecord{metadata.at(fingerprint_key),
                    metadata.contains(folder_key) ? metadata.at(folder_key) : ""};
}

data::Metadata metadata_of(const BaseRecord& record) {
  data::Metadata metadata{{fingerprint_key, record.fingerprint}};
  // A header is JSON, which holds no other bytes.
  if (const std::string& folder = record.folder.native(); data::valid_utf8_start(folder) == folder)
    metadata[folder_key] = folder;
  return metadata;
}

FrozenBase::FrozenBase(const fs::path& folder) : record{.folder = resolved(folder)} {}

FrozenBase::Stamp FrozenBase::stamp_of(const fs::path& file) {
  std::error_code absent;
  return {fs::file_size(file, absent), fs::last_write_time(file, absent)};
}

void FrozenBase::add(const std::string& weight, const std::vector<data::Array>& copies) {
  weights_.insert(weight);
  for (const data::Array& copy : copies) {
    const fs::path file = record.folder / fs::path(copy.name()).filename();
    if (!files_.contains(file)) files_.emplace(file, stamp_of(file));
  }
}

bool FrozenBase::outlasts(const fs::path& snapshot) const {
  // A new model.safetensors would hide the shards beside it.
  if (resolved(snapshot) == resolved(weights_in(record.folder))) return false;
  return std::ranges::all_of(files_, [&](const auto& entry) {
    const auto& [file, stamp] = entry;
    std::error_code absent;
    return fs::exists(file, absent) && stamp_of(file) == stamp && !same_file(file, snapshot);
  });
}

bool FrozenBase::is_held_by(const Graph& graph, const Executor& executor) const {
  Fingerprint held;
  for (const TensorId id : graph.persistent_tensors())
    if (const Graph::Tensor& tensor = graph.tensors()[id]; contains(tensor.name))
      read_original(graph, executor, id, [&](Index first, const TensorView& values) {
        held.add(tensor, first, values);
      });
  return held.text() == record.fingerprint;
}

FoundBase find_base(const config::Run& run, const fs::path& snapshot, const BaseRecord& record) {
  std::optional<std::string> fault;
  for (const fs::path& place : places_for(run, snapshot, record)) {
    try {
      if (same_file(place, snapshot)) continue;
      auto [tensors, metadata] = open_state(place, Contents::Weights);
      if (!base_record_in(metadata)) return {place, std::move(tensors)};
    } catch (const InputError& error) {
      if (!fault) fault = error.what();
    }
  }
  throw InputError(std::format("{} holds an adapter without its base, which is missing ({}); {}",
                               snapshot.string(), fault.value_or("the run names none"),
                               advice(record)));
}

std::string other_base_message(const fs::path& base, const fs::path& snapshot,
                               const BaseRecord& record) {
  return std::format("{} holds an adapter for another base than the weights in {}; {}",
                     snapshot.string(), base.string(), advice(record));
}

}  // namespace snug
