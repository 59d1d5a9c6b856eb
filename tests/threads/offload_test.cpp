// The thread that moves tensors to disk and back, against the one that computes.
#include <gmock/gmock.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>

import snug.os;

namespace snug {
namespace {

struct alignas(disk_alignment) Page : std::array<std::byte, disk_alignment> {};

TEST(Threads, ATicketHandsMemoryBackFromTheOffloadThread) {
  constexpr int pages = 64;
  const auto arena = std::make_unique<std::array<Page, pages>>();
  const auto tier = disk_tier(std::filesystem::current_path(), sizeof *arena);
  std::array<Tier::Ticket, pages> tickets{};
  for (int round = 0; round < 4; ++round) {
    for (int page = 0; page < pages; ++page) {
      (*arena)[page].fill(static_cast<std::byte>(round + page));
      tickets[page] = tier->store((*arena)[page], page * disk_alignment);
    }
    // Each page is used again while later ones are still on their way.
    for (int page = 0; page < pages; ++page) {
      tier->wait(tickets[page]);
      (*arena)[page].fill(std::byte{0xFF});
      tickets[page] = tier->load((pages - 1 - page) * disk_alignment, (*arena)[page]);
    }
    for (int page = 0; page < pages; ++page) {
      tier->wait(tickets[page]);
      const auto expected = static_cast<std::byte>(round + pages - 1 - page);
      EXPECT_EQ(std::ranges::count((*arena)[page], expected), disk_alignment);
    }
  }
}

TEST(Threads, ATierMayEndWithCopiesOnTheirWay) {
  const auto page = std::make_unique<Page>();
  auto tier = disk_tier(std::filesystem::current_path(), disk_alignment);
  page->fill(std::byte{7});
  tier->store(*page, 0);
  for (int copy = 0; copy < 50; ++copy) tier->load(0, *page);
  tier.reset();
  EXPECT_EQ(std::ranges::count(*page, std::byte{7}), disk_alignment);
}

}  // namespace
}  // namespace snug
