module;
#include <algorithm>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

module snug.datasets;

import snug.kernels;
import snug.snapshots;
import :corpus;

namespace snug {
namespace {

namespace fs = std::filesystem;

/// It leaves out the run's own files, and the folders of the `other` source.
data::ImageOptions options_for(const config::Run& run, const config::Source* other,
                               Omissions& omissions) {
  Places places = places_of(own_files(run));
  for (const fs::path& path : other ? other->paths : std::vector<fs::path>())
    places[resolved(path)] = other == &run.data.source ? "training data" : "validation data";
  return {.transform = image_transform_of(run.model),
          .threads = run.threads.value_or(kernels::default_threads()),
          .exclusion = [places](const fs::path& path) { return other_use_of(path, places); },
          .left_out = std::bind_front(&Omissions::add, &omissions)};
}

const config::Source* validation_of(const config::Run& run) {
  return run.data.validation ? &*run.data.validation : nullptr;
}

}  // namespace

Bytes room_for_decoding(const config::Run& run) {
  // With less than the least, the plan's refusal is the one that helps.
  constexpr Bytes least = 8 * mib;
  constexpr Bytes for_libraries = 4 * mib;
  release_free_memory();
  const Bytes room =
      run.memory.budget ? *run.memory.budget - resident_bytes() : fair_share(available_bytes());
  return std::max(room - for_libraries, least);
}

data::ImageTransform image_transform_of(const config::Model& model) {
  const config::Transformer* described = model.transformer();
  if (!described) return data::plain_transform(std::get<config::Sequential>(model.family).input);
  return described->folder ? data::read_image_transform(*described->folder, described->model_type())
                           : data::plain_transform(*described->image);
}

data::DatasetPtr pictures_of(const config::Run& run, const config::Source& source,
                             std::optional<Bytes> room, const Notice& notice) {
  Omissions omissions;
  data::ImageOptions options = options_for(
      run, &source == &run.data.source ? validation_of(run) : &run.data.source, omissions);
  options.flips = source.flips;
  options.crops = source.crops;
  options.known_labels = run.model.schema.labels;
  options.most_memory = room;
  options.decodes = room.has_value();
  data::DatasetPtr dataset = data::open_images(source.paths, options).dataset;
  omissions.tell(notice);
  return dataset;
}

data::Images pictures_to_predict(const config::Run& run, const fs::path& path,
                                 const Notice& notice) {
  Omissions omissions;
  data::ImageOptions options = options_for(run, nullptr, omissions);
  options.most_memory = room_for_decoding(run);
  data::Images images = data::open_image_inputs(path, options);
  omissions.tell(notice);
  return images;
}

std::vector<std::string> picture_labels(const config::Run& run) {
  Omissions untold;
  return data::image_labels(run.data.source.paths, options_for(run, validation_of(run), untold));
}

}  // namespace snug
