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
    spoil(into);
    return add({std::span(bytes_).subspan(slot, into.size()), into});
  }

  Ticket load(const Source& source, Bytes offset, std::span<std::byte> into) override {
    spoil(into);
    return add({.to = into, .source = &source, .offset = offset});
  }

  void wait(Ticket ticket) override {
    for (; done_ < ticket; ++done_) {
      const auto [from, to, source, offset] = copies_[done_];
      std::ranges::copy(from, to.begin());
      if (source) source->read(offset, to);
    }
  }

  Bytes read = 0;
  Bytes written = 0;

 private:
  struct Copy {
    std::span<const std::byte> from;
    std::span<std::byte> to;
    const Source* source = nullptr;
    Bytes offset = 0;
  };

  void spoil(std::span<std::byte> into) {
    read += std::ssize(into);
    const auto is_stored = [&](const Copy& copy) {
      return copy.from.data() < into.data() + into.size() &&
             into.data() < copy.from.data() + copy.from.size();
    };
    if (std::none_of(copies_.begin() + done_, copies_.end(), is_stored))
      std::ranges::fill(into, std::byte{0xFF});
  }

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
