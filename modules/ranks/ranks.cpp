module;
#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <exception>
#include <format>
#include <functional>
#include <iostream>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

module snug.ranks;

namespace snug {

Ranks::Ranks(std::unique_ptr<RankLink> link)
    : link_(std::move(link)),
      place_(link_ ? link_->place() : RankLink::Place{}),
      records_(place_.rank_info.ranks),
      numbers_(place_.rank_info.ranks) {
  if (alone()) return;
  outbox_.resize(piece_bytes / sizeof(float));
  inbox_.resize(outbox_.size());
  const auto hosts = gather({static_cast<double>(host())});
  on_host_ = static_cast<int>(std::ranges::count(hosts, hosts[rank_info().rank]));

  // The link's buffers come into use now, while memory is still to be measured.
  const auto [rank, ranks] = rank_info();
  for (int round = 0; round < 32; ++round) {
    link_->exchange(std::as_bytes(std::span(outbox_)), (rank + 1) % ranks,
                    std::as_writable_bytes(std::span(inbox_)), (rank + ranks - 1) % ranks);
    gather();
  }
}

Bytes Ranks::growth() const {
  // Rank 0 hears from each of the others for a snapshot.
  return alone() ? 0 : mib + piece_bytes * on_host_ + 16 * kib * rank_info().ranks;
}

std::optional<RankFailure> Ranks::meet(const Record& own) {
  if (alone())
    records_[0] = own;
  else
    link_->gather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(records_)));
  std::optional<RankFailure> failure;
  for (int rank = 0; rank < rank_info().ranks; ++rank) {
    const auto& [numbers, amount, status] = records_[rank];
    numbers_[rank] = numbers;
    if (status == 0) continue;
    const int count = failure ? failure->count + 1 : 1;
    if (!failure || amount > failure->amount) failure = {rank, static_cast<int>(status), amount};
    failure->count = count;
  }
  return failure;
}

std::span<const Ranks::Numbers> Ranks::gather(Numbers own) {
  if (const auto failure = meet({own})) throw RankFailed(*failure);
  return numbers_;
}

Ranks::Numbers Ranks::sum(Numbers own) {
  Numbers total{};
  for (const Numbers& each : gather(own))
    std::ranges::transform(total, each, total.begin(), std::plus{});
  return total;
}

Ranks::Numbers Ranks::most(Numbers own) {
  for (const Numbers& each : gather(own))
    std::ranges::transform(own, each, own.begin(), std::ranges::max);
  return own;
}

std::string Ranks::broadcast(std::string text) {
  text.resize(static_cast<std::size_t>(gather({static_cast<double>(text.size())})[0][0]));
  broadcast(std::as_writable_bytes(std::span(text)));
  return text;
}

RankFailure Ranks::fail(int status, Bytes amount) { return *meet({{}, amount, status}); }

void Ranks::broadcast(std::span<std::byte> bytes) {
  const auto [rank, ranks] = rank_info();
  auto* next = bytes.data();
  if (rank > 0)
    receive(std::ssize(bytes), rank - 1,
            [&](std::span<const std::byte> piece) { next = std::ranges::copy(piece, next).out; });
  if (rank + 1 < ranks) send(bytes, rank + 1);
}

void Ranks::send(std::span<const std::byte> bytes, int to) {
  for (Bytes done = 0; done < std::ssize(bytes); done += piece_bytes)
    link_->exchange(bytes.subspan(done, std::min(std::ssize(bytes) - done, piece_bytes)), to, {},
                    0);
}

void Ranks::receive(Bytes count, int from,
                    const std::function<void(std::span<const std::byte>)>& take) {
  for (; count > 0; count -= piece_bytes) {
    const auto piece =
        std::as_writable_bytes(std::span(inbox_)).first(std::min(count, piece_bytes));
    link_->exchange({}, 0, piece, from);
    take(piece);
  }
}

void Ranks::abort(const std::exception& cause) {
  std::cerr << std::format("snug: rank {}: {}\n", rank_info().rank, cause.what());
  link_->abort(1);
  std::_Exit(1);
}

}  // namespace snug
