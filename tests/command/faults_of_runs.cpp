// Reads the paths of run files, one a line, and answers each with a line: its fault, if it has one.
// Starting the command for each would take ten times as long.
#include <iostream>
#include <string>

import snug.config;

int main() try {
  for (std::string path; std::getline(std::cin, path); std::cout << '\n' << std::flush) {
    try {
      snug::config::load_run(path);
    } catch (const snug::InputError& fault) {
      std::cout << fault.what();
    }
  }
} catch (...) {
  return 1;
}
