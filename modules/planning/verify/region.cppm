module;
#include <cstddef>
#include <map>
#include <optional>
#include <vector>

module snug.verify:region;

import snug.schedule;

namespace snug {

struct Range {
  Bytes begin;
  Bytes size;

  bool overlaps(const Range& other) const {
    return size > 0 && other.size > 0 && begin < other.begin + other.size &&
           other.begin < begin + size;
  }
};

/// Which tensors lie whole in the arena, or in the tier, and where. Each has at most one copy.
class Region {
 public:
  explicit Region(const Problem& problem) : problem_(problem), address_(problem.tensors.size()) {}

  std::optional<Bytes> address_of(TensorId id) const { return address_[id]; }

  std::optional<TensorId> first_tenant(const Range& range) const {
    auto tenant = tenants_.upper_bound(range.begin);
    if (tenant != tenants_.begin()) --tenant;
    for (; tenant != tenants_.end() && tenant->first < range.begin + range.size; ++tenant)
      if (range.overlaps({tenant->first, problem_.tensors[tenant->second].bytes}))
        return tenant->second;
    return std::nullopt;
  }

  /// Nothing else may lie there.
  void settle(TensorId id, Bytes address) {
    forget(id);
    address_[id] = address;
    if (problem_.tensors[id].bytes > 0) tenants_[address] = id;
  }

  void forget(TensorId id) {
    if (address_[id] && problem_.tensors[id].bytes > 0) tenants_.erase(*address_[id]);
    address_[id].reset();
  }

  /// What was `from` is now the only copy of `to`.
  void rename(TensorId from, TensorId to) {
    const std::optional<Bytes> address = address_[from];
    forget(from);
    forget(to);
    if (address) settle(to, *address);
  }

  std::vector<TensorId> tenants() const {
    std::vector<TensorId> ids;
    ids.reserve(tenants_.size());
    for (const auto& [address, id] : tenants_) ids.push_back(id);
    return ids;
  }

 private:
  const Problem& problem_;
  Table<TensorId, std::optional<Bytes>> address_;
  std::map<Bytes, TensorId> tenants_;
};

}  // namespace snug
