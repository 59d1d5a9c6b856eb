// Filling the cache through huggingface_hub's command, which knows of tokens, mirrors and retries.
module;
#include <algorithm>
#include <chrono>
#include <filesystem>
#include <format>
#include <iostream>
#include <optional>
#include <sstream>
#include <stdexcept>
#include <string>
#include <thread>
#include <utility>
#include <vector>

module snug.hub;

namespace snug::hub {
namespace {

using Files = std::vector<std::string>;

/// The last, tokenizer.json, marks in the cache that the others were tried.
Files tokenizer_files() {
  return {"generation_config.json",
          "tokenizer_config.json",
          "special_tokens_map.json",
          "added_tokens.json",
          "chat_template.jinja",
          "chat_template.json",
          "vocab.json",
          "merges.txt",
          "vocab.txt",
          "tokenizer.model",
          "tokenizer.json"};
}

/// What the tool said, on one line, without its colours, hints and any traceback.
std::string reason_in(std::string text) {
  for (auto at = text.find('\x1b'); at != std::string::npos; at = text.find('\x1b', at))
    text.erase(at, std::min(text.find('m', at), text.size()) - at + 1);
  std::istringstream lines(text);
  std::string reason;
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with(' ') || line.starts_with("Error")) reason.clear();
    if (line.empty() || line.starts_with(' ') || line.starts_with("Hint:")) continue;
    reason += (reason.empty() ? "" : " ") + line;
  }
  return reason.empty() ? "it gave no reason" : reason;
}

class Downloader {
 public:
  Downloader(const Repository& repository, ToolRunner runner)
      : repository_(repository), runner_(runner) {}

  /// Small files, of which the repository may lack any but the `required` one.
  void fetch_small(const std::optional<std::string>& required, Files optional) const {
    if (required) fetch_one(*required, /*may_be_absent=*/false);
    if (optional.size() > 1) {
      // Several at once need a listing of the repository, which some mirrors do not give.
      Files all = optional;
      all.emplace_back("additional_chat_templates/*.jinja");
      if (run(all, ToolOutput::Captured).succeeded && repository_.has(optional.back())) return;
    }
    for (const std::string& file : optional)
      if (!repository_.has(file)) fetch_one(file, /*may_be_absent=*/true);
  }

  /// With the tool's own progress.
  void fetch_weights(const std::string& file) const {
    if (file.starts_with('-') || file.find_first_of("*?[") != std::string::npos)
      throw InputError(
          std::format(R"(its index names the shard "{}", which is no plain name)", file));
    std::cerr << std::format("downloading {} of {}\n", file, repository_.name());
    if (!run({file}, ToolOutput::Shown).succeeded || !repository_.has(file))
      throw InputError(std::format(
          "hf could not download its {}, for the reason above; Snug reads weights only from "
          "safetensors files",
          file));
  }

 private:
  void fetch_one(const std::string& file, bool may_be_absent) const {
    const ToolResult result = run({file}, ToolOutput::Captured);
    if (result.succeeded) return;
    const std::string reason = reason_in(result.output);
    const auto says = [&](const char* words) { return reason.find(words) != std::string::npos; };
    if (may_be_absent && (says("404 ") || says("File not found"))) return;
    throw InputError(std::format("hf could not download its {}: {}", file, reason));
  }

  ToolResult run(const Files& files, ToolOutput output) const {
    Files words{"hf", "download", repository_.name()};
    words.insert(words.end(), files.begin(), files.end());
    std::optional<ToolResult> result = runner_(
        std::move(words),
        {"HF_HUB_CACHE=" + repository_.cache().string(), "HF_HUB_DISABLE_UPDATE_CHECK=1"}, output);
    if (!result)
      throw InputError(
          std::format("to download it, install the hf command and try again: pip install -U "
                      "huggingface_hub; or "
                      "fetch it yourself: hf download {}",
                      repository_.name()));
    return std::move(*result);
  }

  const Repository& repository_;
  ToolRunner runner_;
};

/// The ranks of a run take turns, and all but the first then find the files there.
std::optional<File> lock(const Repository& repository) try {
  std::filesystem::create_directories(repository.lock_folder());
  while (true) {
    if (auto held = File::lock_folder(repository.lock_folder())) return held;
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
} catch (const std::runtime_error&) {
  return std::nullopt;  // the tool has locks of its own, and says what is wrong with the cache
}

}  // namespace

void download(const Repository& repository, Part part, ToolRunner runner) {
  const std::optional<File> held = lock(repository);
  if (repository.missing(part).empty()) return;
  const Downloader downloader(repository, runner);
  if (part == Part::Weights) {
    if (!repository.has(weights_index)) downloader.fetch_small({}, {weights_index});
    for (const std::string& file : repository.missing(part)) downloader.fetch_weights(file);
    return;
  }
  if (part == Part::Pooling || part == Part::Preprocessor) {
    downloader.fetch_small({}, repository.missing(part));
    return;
  }
  std::cerr << std::format("looking for {} on the Hugging Face hub\n", repository.name());
  if (part == Part::Adapter) {
    downloader.fetch_small("adapter_config.json", {});
    downloader.fetch_weights(adapter_weights);
  } else if (part == Part::Description) {
    downloader.fetch_small("config.json", tokenizer_files());
  } else {
    downloader.fetch_small({}, tokenizer_files());
  }
}

}  // namespace snug::hub
