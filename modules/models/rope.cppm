// The keys of config.json that set the rotary embedding.

module;
#include <optional>
#include <string>

module snug.models:rope;

import snug.json;
import snug.models;
import :family;

namespace snug::nn {

/// How a family departs from Llama's reading of these keys.
struct RopeDialect {
  float theta = 10'000;
  /// Phi-3 may turn only a part of each head, and has LongRoPE as its only scaling.
  bool is_phi3 = false;
};

/// Gives every block the same rotation. The model's sizes must be known.
void read_rope(ConfigReader& config, Transformer& model, const RopeDialect& dialect = {});
/// Gives the blocks with a window one rotation, and the others another.
void read_rope_by_layer_type(ConfigReader& config, Transformer& model, float sliding_theta,
                             float full_theta);

/// Transformers has several keys for RoPE, of which one may hide another. These make those in
/// `config` agree on the run's `own` settings, and for the rest on those of the folder's `base`.
void settle_rope(const json::LazyObject& base, const json::Field& own, json::LazyObject& config);
void settle_rope_by_layer_type(const json::LazyObject& base, const json::Field& own,
                               json::LazyObject& config);

/// One rotation's keys, from wherever the file has them.
struct RopeKeys {
  json::Field parameters;
  std::optional<Index> context;  ///< what replaces their original_max_position_embeddings
  float theta;
  Index turning;  ///< elements of each head
};

/// `type` is one that Snug has.
ops::Rotation scaled_rotation(const std::string& type, const RopeKeys& keys,
                              const Transformer& model);

}  // namespace snug::nn
