// fuzz_replay CORPUS/TARGET: the target must accept each file whose name starts with "good", and
// refuse every other.
#include <exception>
#include <fstream>
#include <iostream>
#include <sstream>

#include "targets.hpp"

int main(int count, char** words) try {
  snug::fuzz::require(count == 2, "one folder is named");
  const std::filesystem::path folder = words[1];
  int good = 0;
  int wrong = 0;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    const std::string name = entry.path().filename();
    std::cout << name << ": " << std::flush;
    std::ostringstream input;
    input << std::ifstream(entry.path(), std::ios::binary).rdbuf();
    const std::string refusal = snug::fuzz::refusal(folder.filename().string(), input.view());
    const bool right = refusal.empty() == name.starts_with("good");
    std::cout << (right ? "" : "WRONG: ") << (refusal.empty() ? "accepted" : refusal) << '\n';
    good += refusal.empty() ? 1 : 0;
    wrong += right ? 0 : 1;
  }
  return good > 0 && wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
