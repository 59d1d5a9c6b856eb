#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <vector>

import snug.os;

namespace snug {

/// A tier that makes each copy either as early or as late as it may. In the second case it spoils
/// what a load is bound for at once, as a copy under way would.
class MemoryTier final : public Tier {
 public:
  MemoryTier(Bytes size, bool late) : bytes_(size, std::byte{0xFF}), late_(late) {}

  Bytes alignment() const override { return tensor_alignment; }

  Ticket store(std::span<const std::byte> from, Bytes slot) override {
    written += std::ssize(from);
    return add({from, std::span(bytes_).subspan(slot, from.size())});
  }

  Ticket load(Bytes slot, std::span<std::byte> into) override {
    read += std::ssize(into);
    const auto is_source = [&](const Copy& copy) {
      return copy.from.data() < into.data() + into.size() &&
             into.data() < copy.from.data() + copy.from.size();
    };
    if (std::none_of(copies_.begin() + done_, copies_.end(), is_source))
      std::ranges::fill(into, std::byte{0xFF});
    return add({std::span(bytes_).subspan(slot, into.size()), into});
  }

  void wait(Ticket ticket) override {
    for (; done_ < ticket; ++done_)
      std::ranges::copy(copies_[done_].from, copies_[done_].to.begin());
  }

  Bytes read = 0;
  Bytes written = 0;

 private:
  struct Copy {
    std::span<const std::byte> from;
    std::span<std::byte> to;
  };

  Ticket add(const Copy& copy) {
    copies_.push_back(copy);
    if (!late_) wait(std::ssize(copies_));
    return std::ssize(copies_);
  }

  std::vector<std::byte> bytes_;
  bool late_;
  std::vector<Copy> copies_;
  Ticket done_ = 0;
};

}  // namespace snug
