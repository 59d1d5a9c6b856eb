module;
#include <algorithm>
#include <cstddef>
#include <format>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja;

import :meter;

namespace snug::jinja {
namespace {

thread_local Meter* running = nullptr;

}  // namespace

Meter::Meter() { running = this; }

Meter::~Meter() { running = nullptr; }

void spend(std::size_t steps) {
  if (!running) return;
  running->steps += static_cast<Index>(steps);
  if (running->steps > limits::steps)
    throw InputError(std::format("rendering takes more than {} steps", limits::steps));
}

Charge::Charge(std::size_t bytes) : meter_(running) { add(bytes); }

Charge::~Charge() { release(); }

void Charge::add(std::size_t bytes) {
  if (!meter_) return;
  if (std::cmp_greater(bytes, limits::values - meter_->held))
    throw InputError(std::format("its values take more than {} MiB", limits::values / mib));
  bytes_ += static_cast<Bytes>(bytes);
  meter_->held += static_cast<Bytes>(bytes);
}

void Charge::release() {
  if (meter_) meter_->held -= std::exchange(bytes_, 0);
}

Writer& Writer::operator<<(std::string_view part) {
  spend_on(part);
  const std::size_t size = text_.size() + part.size();
  if (std::cmp_greater(size, limits::text))
    throw InputError(std::format("the text is longer than {} MiB", limits::text / mib));
  if (size > text_.capacity()) {
    // A new string reserves just what it is asked to; one that grows would double past the limit.
    std::string larger;
    larger.reserve(std::min<std::size_t>(size + size / 2, limits::text));
    charge_.release();
    charge_.add(larger.capacity());
    larger = text_;
    text_.swap(larger);
  }
  text_ += part;
  return *this;
}

void Writer::repeat(std::string_view part, Index count) {
  for (Index done = 0; done < count && !part.empty(); ++done) *this << part;
}

void Collector::add(Value item) {
  spend();
  if (items_.size() == items_.capacity()) {
    const std::size_t more = 4 + items_.size() / 2;
    // Both buffers exist while the items move.
    const Charge old(items_.size() * sizeof(Value));
    charge_.add(more * sizeof(Value));
    items_.reserve(items_.size() + more);
  }
  items_.push_back(std::move(item));
}

}  // namespace snug::jinja
