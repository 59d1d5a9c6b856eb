// Counts a render's steps and memory. Values are made everywhere, so the meter is the thread's
// and no argument. Outside a render, nothing is counted.
module;
#include <cstddef>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

module snug.jinja:meter;

import snug.jinja;

namespace snug::jinja {

/// Counts for this thread while it lives, and must outlive the values that are made meanwhile.
class Meter {
 public:
  Meter();
  Meter(const Meter&) = delete;
  ~Meter();

  Index steps = 0;
  Bytes held = 0;
};

/// These throw InputError past the limit.
void spend(std::size_t steps = 1);
inline void spend_on(std::string_view text) { spend(1 + text.size() / 16); }

/// Memory that counts as held while this lives.
class Charge {
 public:
  explicit Charge(std::size_t bytes = 0);
  Charge(const Charge&) = delete;
  ~Charge();

  void add(std::size_t bytes);
  void release();

 private:
  Meter* meter_;
  Bytes bytes_ = 0;
};

/// What a shared object takes beyond its size: its counts and the allocator's headers.
inline constexpr std::size_t allocation_overhead = 64;

/// Builds a string within the limits.
class Writer {
 public:
  Writer& operator<<(std::string_view part);
  void repeat(std::string_view part, Index count);

  std::size_t size() const { return text_.size(); }
  std::string take() {
    charge_.release();
    return std::move(text_);
  }

 private:
  std::string text_;
  Charge charge_;
};

/// Builds a list within the limits.
class Collector {
 public:
  void add(Value item);

  const List& items() const { return items_; }
  Value take(Value::Form form = Value::Form::Plain) {
    charge_.release();
    return {std::move(items_), form};
  }

 private:
  List items_;
  Charge charge_;
};

}  // namespace snug::jinja
