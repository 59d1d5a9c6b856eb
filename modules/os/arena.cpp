module;
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <span>
#include <string>
#include <system_error>

module snug.os;

namespace snug {
namespace {

/// No mapping is empty.
std::size_t length_for(std::size_t size) { return std::max<std::size_t>(size, 1); }

std::span<std::byte> mapped(void* start, Bytes size) {
  if (start == MAP_FAILED)
    throw Error("the system refused " + format_bytes(size) +
                " of memory: " + std::generic_category().message(errno));
  // A huge page never reaches outside its mapping, so this costs no bytes. It is only advice.
  madvise(start, length_for(size), MADV_HUGEPAGE);
  return {static_cast<std::byte*>(start), static_cast<std::size_t>(size)};
}

}  // namespace

Arena::Arena(Bytes size)
    : bytes_(mapped(mmap(nullptr, length_for(size), PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                    size)) {
  std::ranges::fill(bytes_, std::byte{0});
}

Arena::~Arena() {
  if (bytes_.data()) munmap(bytes_.data(), length_for(bytes_.size()));
}

void Arena::lock() const {
  if (mlock(bytes_.data(), bytes_.size()) == 0) return;
  const std::string reason = std::generic_category().message(errno);
  throw Error("the system refused to lock " + format_bytes(std::ssize(bytes_)) +
              " (see ulimit -l): " + reason);
}

void Arena::release_after(Bytes kept) const {
  const Bytes first = align_up(kept, sysconf(_SC_PAGESIZE));
  if (first < std::ssize(bytes_)) madvise(&bytes_[first], bytes_.size() - first, MADV_DONTNEED);
}

void Arena::resize(Bytes size, Bytes kept) {
  bytes_ = mapped(
      mremap(bytes_.data(), length_for(bytes_.size()), length_for(size), MREMAP_MAYMOVE), size);
  std::ranges::fill(bytes_.subspan(kept), std::byte{0});
}

}  // namespace snug
