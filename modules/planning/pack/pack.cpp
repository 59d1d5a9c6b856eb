module;
#include <algorithm>
#include <cmath>
#include <cstddef>
#include <format>
#include <numeric>
#include <optional>
#include <span>
#include <utility>
#include <vector>

module snug.pack;

import :cluster;
import :guide;
import :methods;
import :work;

namespace snug {
namespace {

constexpr double work_per_second = 1e9;

void check(std::span<const Buffer> buffers) {
  for (std::size_t i = 0; i < buffers.size(); ++i)
    if (const auto [size, lower, upper] = buffers[i]; size < 0 || lower >= upper)
      throw InputError(
          std::format("buffer {} has a negative size or no lifetime: {} bytes over [{}, {})", i,
                      size, lower, upper));
}

Work work_in(double seconds) {
  return seconds > 0 ? static_cast<Work>(std::min(seconds * work_per_second, 1e18)) : 0;
}

class Packer {
 public:
  Packer(std::span<const Buffer> buffers, const PackOptions& options)
      : buffers_(buffers),
        capacity_(options.capacity),
        lower_bound_(peak_of(buffers)),
        deadline_(options.deadline),
        budget_(impossible() ? 0 : work_in(options.effort), deadline_),
        parts_(decompose(buffers)),
        layouts_(parts_.clusters.size()) {
    for (const Buffer& buffer : buffers) grain_ = std::gcd(grain_, buffer.size);
  }

  Packing run() && {
    try {
      if (deadline_.passed()) throw OutOfTime();
      pack_all_greedily();
      if (!layouts_.empty()) search_tallest();
    } catch (const OutOfTime&) {
      for (std::size_t index = 0; index < layouts_.size(); ++index)
        if (layouts_[index].offsets.empty()) layouts_[index] = good_fit(parts_.clusters[index]);
    }
    return finish();
  }

 private:
  bool impossible() const { return capacity_ && lower_bound_ > *capacity_; }
  Bytes goal() const { return std::max(lower_bound_, capacity_.value_or(0)); }

  /// More passes are what helps a cluster too large to search, so they get a share of the budget.
  void pack_all_greedily() {
    const auto pack_each = [&](int least_passes, Work reserve) {
      for (std::size_t index = 0; index < layouts_.size(); ++index)
        pack_greedily(parts_.clusters[index], goal(), least_passes, reserve, budget_,
                      layouts_[index]);
    };
    // The tallest cluster sets the height, so against the clock each gets one pass before any two.
    if (layouts_.size() > 1 && std::isfinite(deadline_.seconds_left()))
      pack_each(1, budget_.left());
    const Work share = std::max<Work>(budget_.left(), 0) / 3;
    pack_each(quick_passes, budget_.left() - share);
  }

  void search_tallest() {
    std::vector<std::optional<Guide>> guides(layouts_.size());
    for (int setbacks = 0; budget_.left() > 0 && !impossible();
         budget_.spend(std::ssize(layouts_))) {
      const auto tallest = std::ranges::max_element(layouts_, {}, &Layout::height);
      if (tallest->height <= goal()) return;
      const auto index = tallest - layouts_.begin();
      const Cluster& cluster = parts_.clusters[index];
      if (!guides[index]) guides[index].emplace(cluster);

      const Bytes target = next_target(tallest->height, setbacks);
      const Verdict verdict = search(cluster, target, *guides[index], budget_, *tallest);
      if (verdict == Verdict::Impossible) lower_bound_ = target + grain_;
      if (verdict != Verdict::Found) ++setbacks;
    }
  }

  /// Without a capacity the aim is to close the whole gap to the lower bound; after each setback,
  /// half as much; and in the end the whole gap again.
  Bytes next_target(Bytes height, int setbacks) const {
    if (capacity_) return *capacity_ / grain_ * grain_;
    const Bytes gap = (height - lower_bound_) / grain_;
    return height - grain_ * std::max<Bytes>(gap >> (setbacks % 5), 1);
  }

  Packing finish() {
    Packing packing{.offsets = std::move(parts_.offsets)};
    for (std::size_t index = 0; index < layouts_.size(); ++index)
      for (BlockId id = 0; const std::size_t buffer : parts_.clusters[index].buffers)
        packing.offsets[buffer] = layouts_[index].offsets[id++];
    for (std::size_t i = 0; i < buffers_.size(); ++i)
      packing.height = std::max(packing.height, packing.offsets[i] + buffers_[i].size);
    if (capacity_ && packing.height > *capacity_)
      packing.status = impossible() ? Packing::Status::Impossible : Packing::Status::NoneFound;
    return packing;
  }

  std::span<const Buffer> buffers_;
  std::optional<Bytes> capacity_;
  Bytes lower_bound_;  ///< on the height; it rises with each proof
  Deadline deadline_;
  WorkBudget budget_;
  Bytes grain_ = 0;  ///< divides every size, and so every height
  Decomposition parts_;
  std::vector<Layout> layouts_;  ///< the lowest so far, by cluster
};

}  // namespace

Packing pack(std::span<const Buffer> buffers, const PackOptions& options) {
  check(buffers);
  return Packer(buffers, options).run();
}

}  // namespace snug
