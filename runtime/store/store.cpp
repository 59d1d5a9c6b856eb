module;
#include <algorithm>
#include <cmath>
#include <format>
#include <functional>
#include <iterator>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

module snug.store;

namespace snug {
namespace {

std::vector<LayerFacts> facts_of(const StoreOptions& options) {
  constexpr Index most_layers = 1'000'000;
  if (options.layers < 1 || options.layers > most_layers)
    throw InputError(std::format("a checkpoint store needs 1 to {} layers, not {}", most_layers,
                                 options.layers));
  std::vector<LayerFacts> layers;
  Bytes total = 0;
  for (Index index = 0; index < options.layers; ++index) {
    LayerFacts& layer =
        layers.emplace_back(options.describe ? options.describe(index) : LayerFacts{});
    if (layer.name.empty()) layer.name = std::to_string(index);
    if (layer.input_bytes < 0 || layer.cost < 0 || !std::isfinite(layer.cost))
      throw InputError(std::format("layer {} needs bytes and a cost of at least 0", index));
    total = checked_add(total, layer.input_bytes);  // so that no sum of them overflows
  }
  return layers;
}

}  // namespace

UntypedStore::UntypedStore(const StoreOptions& options, Forward forward)
    : forward_(std::move(forward)), cost_before_{0} {
  set_limit(options.limit);
  const std::vector<LayerFacts> layers = facts_of(options);
  for (const LayerFacts& layer : layers) cost_before_.push_back(cost_before_.back() + layer.cost);
  kept_ = layers_to_keep(options, layers);
  kept_.push_back(false);  // the output
}

bool UntypedStore::should_keep(Index layer) const {
  require_layer(layer);
  return kept_[layer];
}

void UntypedStore::save(Index layer, Value value) {
  require_layer(layer);
  // The first that is held cannot be rebuilt, so nothing may push it out.
  const bool is_first = entries_.empty() || layer <= entries_.begin()->first;
  const Bytes needed = value.bytes + (is_first ? 0 : entries_.begin()->second.value.bytes);
  const bool fits = needed <= limit_.value_or(needed);
  if (is_first && !fits)
    throw InputError(
        std::format("the input of layer {} has {} bytes and cannot be rebuilt, but the limit is {}",
                    layer, needed, *limit_));
  if (saved_.contains(layer) || entries_.contains(layer)) drop_from(layer);
  saved_.insert(layer);
  ++statistics_.saves;
  if (fits)
    hold(layer, std::move(value), false);
  else
    ++statistics_.evictions;
}

std::shared_ptr<const void> UntypedStore::get(Index layer) {
  require_layer(layer);
  const auto found = entries_.find(layer);
  if (found == entries_.end()) {
    ++statistics_.misses;
    return nullptr;
  }
  ++(found->second.cached ? statistics_.cache_hits : statistics_.hits);
  found->second.last_use = ++clock_;
  return found->second.value.object;
}

std::vector<std::shared_ptr<const void>> UntypedStore::recompute(Index first, Index last) {
  require_layer(first);
  require_layer(last);
  if (first > last) throw InputError(std::format("layer {} comes after layer {}", first, last));
  const auto after = entries_.upper_bound(first);
  if (after == entries_.begin())
    throw InputError(
        std::format("nothing is saved at or before layer {} to rebuild it from", first));

  std::vector<std::shared_ptr<const void>> inputs;
  const auto& [nearest, entry] = *std::prev(after);
  std::shared_ptr<const void> input = entry.value.object;
  for (Index start = nearest, layer = start; layer <= last; ++layer) {
    if (const auto held = layer >= first ? get(layer) : nullptr) {
      input = held;
    } else if (layer > start) {
      const Value value = forward_(layer - 1, input.get());
      ++statistics_.recomputations;
      input = value.object;
      hold(layer, value, true);
    }
    if (layer >= first) inputs.push_back(input);
  }
  return inputs;
}

void UntypedStore::drop_from(Index layer) {
  require_layer(layer);
  saved_.erase(saved_.lower_bound(layer), saved_.end());
  while (!entries_.empty() && entries_.rbegin()->first >= layer) erase(std::prev(entries_.end()));
}

void UntypedStore::set_limit(std::optional<Bytes> limit) {
  const Bytes least = entries_.empty() ? 0 : entries_.begin()->second.value.bytes;
  if (limit && *limit < least)
    throw InputError(std::format("the limit must be at least {}, not {}", least, *limit));
  limit_ = limit;
  evict_to_limit();
}

void UntypedStore::reset_statistics() {
  statistics_ = {.checkpoints = statistics_.checkpoints,
                 .cached = statistics_.cached,
                 .bytes = statistics_.bytes,
                 .peak_bytes = statistics_.bytes};
}

void UntypedStore::require_layer(Index layer) const {
  if (layer < 0 || layer >= std::ssize(kept_))
    throw InputError(std::format("there is no layer {} among {}", layer, kept_.size() - 1));
}

void UntypedStore::hold(Index layer, Value value, bool cached) {
  const Bytes bytes = value.bytes;
  entries_.emplace(layer, Entry{std::move(value), cached, ++clock_});
  ++(cached ? statistics_.cached : statistics_.checkpoints);
  statistics_.bytes += bytes;
  evict_to_limit();
  statistics_.peak_bytes = std::max(statistics_.peak_bytes, statistics_.bytes);
}

void UntypedStore::erase(Entries::iterator entry) {
  --(entry->second.cached ? statistics_.cached : statistics_.checkpoints);
  statistics_.bytes -= entry->second.value.bytes;
  entries_.erase(entry);
}

void UntypedStore::evict_to_limit() {
  while (limit_ && statistics_.bytes > *limit_) {
    erase(victim());
    ++statistics_.evictions;
  }
}

/// The cache goes first, the least recently used foremost. Then the checkpoint whose loss adds the
/// least work for each byte, which keeps the rest evenly spread.
UntypedStore::Entries::iterator UntypedStore::victim() {
  const auto worth = [&](Entries::iterator at) {
    const auto& [layer, entry] = *at;
    if (entry.cached) return std::pair(0, static_cast<double>(entry.last_use));
    const Index end = std::next(at) == entries_.end() ? std::ssize(kept_) : std::next(at)->first;
    const double rebuilding = cost_before_[layer] - cost_before_[std::prev(at)->first];
    return std::pair(1, rebuilding * static_cast<double>(end - layer) /
                            static_cast<double>(entry.value.bytes + 1));
  };
  auto best = std::next(entries_.begin());
  for (auto at = best; at != entries_.end(); ++at)
    if (worth(at) < worth(best)) best = at;
  return best;
}

}  // namespace snug
