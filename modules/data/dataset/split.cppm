// Holding samples out, and knowing later which ones those were.
module;
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

export module snug.dataset:split;

import snug.os;
import :samples;

export namespace snug::data {

/// Which of a data set's first `samples` are held out. Any later ones are trained on.
struct Split {
  Index samples = 0;
  Index held = 0;
  std::optional<std::uint64_t> seed;  ///< none holds out the last ones

  /// Throws InputError if it would leave nothing to train on.
  static Split of(Index samples, double fraction, std::optional<std::uint64_t> seed);

  DatasetPtr training(const DatasetPtr& all) const;
  DatasetPtr held_out(const DatasetPtr& all) const;

  bool operator==(const Split&) const = default;
};

/// What lets a data set be known again.
struct Fingerprint {
  Index samples = 0;
  std::uint64_t checksum = 0;
  /// The least hashes of its parts and of the data before it, in order. Data that has one of them
  /// shares a part with those.
  std::vector<std::uint64_t> sketch;
};

/// How a data set stands to an earlier one. One that extends it has all its samples first.
enum class Kinship : std::uint8_t { Same, Extends, Overlaps, Unrelated };

enum class Content : std::uint8_t {
  Rows,       ///< each sample is a part
  Stream,     ///< windows of a text, whose parts are its runs of tokens, wherever it is cut
  Generated,  ///< from a seed, so the first few samples tell all
};

struct Scan {
  Fingerprint fingerprint;
  Kinship kinship = Kinship::Unrelated;
  bool has_binary_targets = true;  ///< floats that are all 0 or 1
};

/// Reads every sample, so it throws for any that is bad.
Scan scan(const Dataset& dataset, const SampleFormat& format, Content content,
          const Fingerprint& earlier = {});

/// What a model learned from. It is saved with the weights.
struct Lineage {
  Fingerprint data;
  Split split;
  bool has_binary_targets = false;
};

std::string to_json(const Lineage& lineage);
/// Throws InputError if it is damaged.
Lineage parse_lineage(const std::string& text);

}  // namespace snug::data
