// Trains a run file through the library: run_file_host RUN.json FOLDER
#include <exception>
#include <format>
#include <iostream>

import snug;

int main(int /*count*/, char** words) try {
  snug::Trainer trainer({.file = words[1], .read_data = true});
  while (!trainer.finished()) trainer.step();
  trainer.save_model(words[2]);
  std::cout << std::format("{}\n", trainer.evaluate().loss);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
