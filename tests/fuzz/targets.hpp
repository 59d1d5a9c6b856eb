// Each target takes any bytes. It returns if Snug accepts them, and throws InputError if Snug
// refuses them. Whatever else happens is a fault.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

namespace snug::fuzz {

void buffers(std::string_view input);
void chat(std::string_view input);
void csv(std::string_view input);
void idx(std::string_view input);
void image(std::string_view input);
void jsonl(std::string_view input);
void npy(std::string_view input);
void problem(std::string_view input);
void run(std::string_view input);
void safetensors(std::string_view input);
void snapshot(std::string_view input);
void tokenizer(std::string_view input);
void verifier(std::string_view input);

/// The message with which the target of that name refuses the input; empty if it accepts it.
std::string refusal(std::string_view target, std::string_view input);

/// Writes a file into a folder that lasts as long as the process.
std::filesystem::path file_of(std::string_view name, std::string_view content);

/// An input may hold several files, with a line of "---" between them. Those it lacks are empty.
template <std::size_t Count>
std::array<std::string_view, Count> parts_of(std::string_view input) {
  constexpr std::string_view divider = "\n---\n";
  std::array<std::string_view, Count> parts;
  for (std::string_view& part : parts) {
    part = &part == &parts.back() ? input : input.substr(0, input.find(divider));
    input.remove_prefix(part.size());
    if (input.starts_with(divider)) input.remove_prefix(divider.size());
  }
  return parts;
}

/// For what must hold of all that Snug accepts.
inline void require(bool holds, const char* claim) {
  if (!holds) throw std::logic_error(std::string("it is not so that ") + claim);
}

}  // namespace snug::fuzz

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);
