// Seeded choices for property tests.
#pragma once

#include <initializer_list>
#include <random>

#include "rig.hpp"

namespace snug {

class Draw {
 public:
  explicit Draw(unsigned seed) : random_(seed) {}

  Index between(Index least, Index most) {
    return least + static_cast<Index>(random_() % (most - least + 1));
  }
  bool chance(Index percent) { return between(1, 100) <= percent; }
  template <class T>
  T one_of(std::initializer_list<T> options) {
    return options.begin()[between(0, std::ssize(options) - 1)];
  }

 private:
  std::mt19937 random_;
};

}  // namespace snug
