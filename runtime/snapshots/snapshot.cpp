module;
#include <charconv>
#include <cstddef>
#include <filesystem>
#include <format>
#include <map>
#include <string>
#include <string_view>
#include <system_error>
#include <utility>
#include <variant>
#include <vector>

module snug.snapshots;

namespace snug {
namespace {

/// Only a snapshot that leaves out its base has it, so an older Snug reads the others.
constexpr Index newest_version = 2;
constexpr Index most_count = Index{1} << 53;  // so that a run can count on without overflow
constexpr std::string_view setting_prefix = "snug.setting.";

/// A snapshot's metadata, read with care although its checksum was right.
class Fields {
 public:
  explicit Fields(const data::Metadata& metadata) : metadata_(metadata) {}

  Index count(const std::string& key, Index least) const {
    const Index value = number(key, text(key), 10);
    if (value < least || value > most_count) refuse(key);
    return value;
  }

  std::vector<std::byte> bytes(const std::string& key) const {
    const std::string_view digits = text(key);
    std::vector<std::byte> result;
    for (std::size_t at = 0; at < digits.size(); at += 2)
      result.push_back(static_cast<std::byte>(number(key, digits.substr(at, 2), 16)));
    return result;
  }

 private:
  [[noreturn]] static void refuse(const std::string& key) {
    throw InputError("it has no valid " + key);
  }

  std::string_view text(const std::string& key) const {
    if (!metadata_.contains(key)) refuse(key);
    return metadata_.at(key);
  }

  static Index number(const std::string& key, std::string_view digits, int base) {
    Index value = 0;
    const auto [end, error] =
        std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
    if (error != std::errc{} || end != digits.data() + digits.size()) refuse(key);
    return value;
  }

  const data::Metadata& metadata_;
};

}  // namespace

bool is_snapshot(const std::filesystem::path& file) {
  return data::open_weights(file).metadata.contains("snug.snapshot");
}

Snapshot read_snapshot(const std::filesystem::path& file) {
  data::Metadata metadata;
  try {
    metadata = data::open_safetensors(file).metadata;  // first, since it reads little
    data::check_seal(file);
  } catch (const Error& error) {
    throw DamagedSnapshot(error.what());
  }
  try {
    const Fields fields(metadata);
    if (const Index version = fields.count("snug.snapshot", 1); version > newest_version)
      throw InputError(std::format("its format is version {}, from a newer Snug", version));
    return {.file = file,
            .progress = {fields.count("snug.step", 0),
                         fields.count("snug.applied", 0),
                         {fields.count("snug.epoch", 1), fields.count("snug.sample", 0)}},
            .micro_batch = fields.count("snug.micro_batch", 1),
            .schedule_state = fields.bytes("snug.schedule_state"),
            .validations = validations_in(metadata),
            .settings = settings_in(metadata),
            .knows_its_data = lineage_in(metadata, file).has_value()};
  } catch (const InputError& error) {
    throw InputError("cannot use the snapshot " + file.string() + ": " + error.what());
  }
}

data::Safetensors open_state(const std::filesystem::path& path, Contents contents) {
  data::Safetensors opened = data::open_weights(path);
  if (!opened.metadata.contains("snug.snapshot")) return opened;
  if (contents == Contents::Weights) {
    read_snapshot(opened.tensors.empty() ? path.string() : opened.tensors.begin()->second.name());
    std::erase_if(opened.tensors, [](const auto& entry) {
      const std::string& name = entry.first;
      return name.ends_with("/mean") || name.ends_with("/variance") || name.ends_with("/velocity");
    });
  }
  opened.tensors.erase(data::seal_name);
  return opened;
}

data::Metadata with_settings(data::Metadata metadata, const config::Settings& settings) {
  for (const auto& [key, value] : settings) metadata[std::string(setting_prefix) + key] = value;
  return metadata;
}

config::Settings settings_in(const data::Metadata& metadata) {
  config::Settings settings;
  for (const auto& [key, value] : metadata)
    if (key.starts_with(setting_prefix)) settings[key.substr(setting_prefix.size())] = value;
  // The first release knew two of these by their paths, and its sums depended on the third.
  for (const char* key : {"data.path", "the starting model", "threads"}) settings.erase(key);
  return settings;
}

void write_snapshot(const Snapshot& snapshot, data::Metadata shared, const Graph& graph,
                    const Executor& executor, const FrozenBase* base, Ranks* ranks) {
  const auto& [step, applied, position] = snapshot.progress;
  for (const auto& [key, count] : {std::pair{"snug.snapshot", base != nullptr ? newest_version : 1},
                                   {"snug.step", step},
                                   {"snug.applied", applied},
                                   {"snug.epoch", position.epoch},
                                   {"snug.sample", position.sample},
                                   {"snug.micro_batch", snapshot.micro_batch}})
    shared[key] = std::to_string(count);
  shared.merge(metadata_of(snapshot.validations));
  std::string& state = shared["snug.schedule_state"];
  for (const std::byte byte : snapshot.schedule_state)
    state += std::format("{:02x}", std::to_integer<int>(byte));
  auto tensors = tensors_to_save(graph, executor, Contents::WeightsAndOptimizer, ranks);
  if (base != nullptr) {
    std::erase_if(tensors, [&](const auto& tensor) { return base->contains(tensor.name); });
    shared.merge(metadata_of(base->record));
  }
  data::write_safetensors(snapshot.file, std::move(tensors), shared, /*sealed=*/true);
}

double starting_rate(const Snapshot& snapshot) {
  // In the first release, a host's snapshot had no settings, and every model had one default.
  return number_in<double>(snapshot.settings, "optimizer.lr").value_or(config::Optimizer{}.lr);
}

void keep_starting_defaults(config::Run& run, Snapshot& snapshot) {
  if (run.optimizer.lr_is_default) run.optimizer.lr = starting_rate(snapshot);

  config::Data then = run.data;
  then.chat.reset();
  keep_trained_chat(then, snapshot.file);
  if (then.chat) snapshot.settings["data.chat"] = "false";
  keep_trained_chat(run.data, snapshot.file);

  config::Source& source = run.data.source;
  if (!source.has_rows() || source.sequence) return;
  if (!snapshot.knows_its_data)
    snapshot.settings.try_emplace(
        "data.sequence", std::to_string(std::get<config::Transformer>(run.model.family).positions));
  source.sequence = number_in<Index>(snapshot.settings, "data.sequence");
}

std::vector<std::string> changes_since(const Snapshot& snapshot, const config::Settings& now) {
  std::vector<std::string> changes;
  for (const auto& [key, before, after] : config::differences(snapshot.settings, now))
    changes.push_back(std::format("{} was {}, and is now {}", key, before, after));
  return changes;
}

void require_same_model(const Snapshot& snapshot, const config::Settings& now) {
  for (const std::string& change : changes_since(snapshot, now))
    if (change.starts_with("model") || change.starts_with("optimizer.type"))
      throw InputError(std::format(
          "cannot resume from {} with another {}: {}; change it back, or choose another output.dir",
          snapshot.file.string(), change.substr(0, change.find_first_of(". ")), change));
}

}  // namespace snug
