#include "targets.hpp"

#include <cstdlib>
#include <map>

#include "workspace.hpp"

import snug.core;

namespace snug::fuzz {

std::string refusal(std::string_view target, std::string_view input) {
  static const std::map<std::string_view, void (*)(std::string_view)> targets{
      {"buffers", buffers},   {"chat", chat},
      {"csv", csv},           {"idx", idx},
      {"image", image},       {"jsonl", jsonl},
      {"npy", npy},           {"problem", problem},
      {"run", run},           {"safetensors", safetensors},
      {"snapshot", snapshot}, {"tokenizer", tokenizer},
      {"verifier", verifier}};
  try {
    targets.at(target)(input);
    return {};
  } catch (const InputError& error) {
    require(*error.what() != '\0', "a refusal has a message");
    return error.what();
  }
}

std::filesystem::path file_of(std::string_view name, std::string_view content) {
  static const Workspace folder;
  return folder.write(name, content);
}

}  // namespace snug::fuzz

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing writes the environment.
  static const char* const target = std::getenv("SNUG_FUZZ_TARGET");
  snug::fuzz::require(target != nullptr, "SNUG_FUZZ_TARGET names a target");
  snug::fuzz::refusal(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
