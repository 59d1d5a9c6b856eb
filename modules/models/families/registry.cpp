module;
#include <vector>

module snug.models;

import :family;

namespace snug::nn {

Family gpt2();

const std::vector<Family>& families() {
  static const std::vector<Family> all{gpt2(), llama()};
  return all;
}

}  // namespace snug::nn
