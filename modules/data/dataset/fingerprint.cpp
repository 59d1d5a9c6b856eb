module;
#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <span>
#include <vector>

module snug.dataset;

import snug.streams;

namespace snug::data {
namespace {

/// It has room for the data of 32 runs, one after another.
constexpr std::size_t longest_sketch = std::size_t{32} * 32;

/// Keeps the least hashes that it is given, and looks out for those of an earlier sketch.
class Sketcher {
 public:
  explicit Sketcher(const std::vector<std::uint64_t>& earlier) : earlier_(earlier) {}

  void add(std::uint64_t part) {
    constexpr std::size_t size = 32;
    const std::uint64_t hash = RandomKey(part).bits();
    if (!earlier_.empty() && hash <= earlier_.back() && std::ranges::binary_search(earlier_, hash))
      overlaps = true;
    if (least.size() == size && hash >= least.back()) return;
    const auto place = std::ranges::lower_bound(least, hash);
    if (place == least.end() || *place != hash) least.insert(place, hash);
    if (least.size() > size) least.pop_back();
  }

  /// A part is the latest 64 tokens, since each shift moves the older ones further out.
  void add(std::span<const std::int32_t> tokens) {
    for (const std::int32_t token : tokens) {
      run_ = (run_ << 1) + RandomKey(token).bits();
      add(run_);
    }
  }

  std::vector<std::uint64_t> least;
  bool overlaps = false;

 private:
  const std::vector<std::uint64_t>& earlier_;
  std::uint64_t run_ = 0;
};

bool is_binary(const TensorView& targets) {
  return targets.dtype == DType::F32 &&
         std::all_of(targets.floats(), targets.floats() + targets.elements(),
                     [](float target) { return target == 0 || target == 1; });
}

/// Enough of a generated sample to tell its seed. A whole one may be larger than any memory.
Field start_of(const Field& field) {
  return {{std::min<Index>(field.shape.elements(), 256)}, field.ids};
}

}  // namespace

Scan scan(const Dataset& dataset, const SampleFormat& format, Content content,
          const Fingerprint& earlier) {
  constexpr Index telling_samples = 2;
  const auto telling = [&](Index samples) {
    return content == Content::Generated ? std::min(samples, telling_samples) : samples;
  };
  Scan result;
  Sample sample(content == Content::Generated
                    ? SampleFormat{start_of(format.input), start_of(format.target)}
                    : format);
  Checksum all;
  Sketcher sketcher(earlier.sketch);
  bool has_earlier = false;
  for (Index index = 0; index < telling(dataset.size()); ++index) {
    if (const auto length = dataset.length(index)) {  // padding is no part of the data
      sample.input.shape = {*length};
      if (format.target.shape.rank() > 0) sample.target.shape = {*length};
    }
    dataset.read(index, sample.input, sample.target);

    Checksum own;
    own.add(std::span(sample.input.data, sample.input.bytes()));
    if (content == Content::Stream)
      sketcher.add(std::span(sample.input.as<std::int32_t>(), sample.input.elements()));
    else
      sketcher.add(own.value());
    own.add(std::span(sample.target.data, sample.target.bytes()));
    const std::uint64_t value = own.value();
    all.add(std::as_bytes(std::span(&value, 1)));
    if (index + 1 == telling(earlier.samples)) has_earlier = all.value() == earlier.checksum;
    result.has_binary_targets = result.has_binary_targets && is_binary(sample.target);
  }
  result.fingerprint = {dataset.size(), all.value()};
  std::vector<std::uint64_t>& sketch = result.fingerprint.sketch;
  std::ranges::set_union(sketcher.least, earlier.sketch, std::back_inserter(sketch));
  sketch.resize(std::min(sketch.size(), longest_sketch));
  if (has_earlier && dataset.size() >= earlier.samples)
    result.kinship = dataset.size() == earlier.samples ? Kinship::Same : Kinship::Extends;
  else if (sketcher.overlaps)
    result.kinship = Kinship::Overlaps;
  return result;
}

}  // namespace snug::data
