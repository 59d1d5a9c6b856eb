// Teaches a chat model a few facts from strings, saves the LoRA adapter, and asks the model.
//
//   on_device MODEL_FOLDER ADAPTER_FOLDER BUDGET_MIB [OFFLOAD_FOLDER]
#include <sys/resource.h>

#include <cstdint>
#include <exception>
#include <format>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

import snug;

namespace {

double peak_mib() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

void tune(const std::vector<std::string>& words) {
  // Each goes through the model's chat template, and so does the prompt of `generate`.
  const std::vector<snug::TextRow> rows{
      {"Where is the spare key?", "Under the blue flower pot."},
      {"When is the bin collected?", "On Tuesday, before eight."},
      {"What is the cat called?", "Marmalade."},
      {"Which fuse is for the shed?", "The third from the left, marked with green tape."}};
  for (const std::string& word : words)
    if (word.find_first_of("\"\\") != std::string::npos)
      throw snug::InputError("this example does not escape quotes or backslashes for JSON");
  const std::string json = std::format(
      R"({{"model": {{"type": "transformer", "path": "{}", "lora": {{"rank": 8, "alpha": 32}}}},
           "data": {{"sequence": 64}}, "optimizer": {{"lr": 0.002}},
           "accumulation": {{"micro_batch": 4}}, "memory": {{"offload": {{"dir": {}}}}}}})",
      words[0], words.size() > 3 ? '"' + words[3] + '"' : "null");

  const double before = peak_mib();
  snug::Trainer trainer({.budget = snug::parse_bytes(words[2] + "MiB"), .json = json});
  for (int step = 1; step <= 20; ++step)
    std::cout << std::format("update {}: loss {:.3f}\n", step, trainer.step(rows).loss);
  trainer.save_adapter(words[1]);
  trainer.generate(*rows[0].prompt, {.tokens = 16}, [](std::int32_t, std::string_view text) {
    std::cout << text << std::flush;
    return true;
  });
  std::cout << std::format("\nSnug added {:.1f} MiB\n", peak_mib() - before);
}

}  // namespace

int main(int count, char** words) try {
  if (count < 4)
    throw snug::InputError("give MODEL_FOLDER ADAPTER_FOLDER BUDGET_MIB [OFFLOAD_FOLDER]");
  tune({words + 1, words + count});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
