// The subcommands that print a language model's text as it comes.
module;
#include <unistd.h>

#include <filesystem>
#include <format>
#include <functional>
#include <iostream>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

module snug.cli;

import snug.generation;
import snug.sampling;
import snug.trainer;

namespace snug::cli {
namespace {

GenerateOptions options_of(const Arguments& arguments, Index usual_tokens) {
  if ((arguments.top_k || arguments.top_p) && arguments.temperature == 0)
    throw InputError(
        std::format("--top-{} needs a --temperature above 0", arguments.top_k ? 'k' : 'p'));
  return {arguments.tokens.value_or(usual_tokens), arguments.temperature, arguments.top_k,
          arguments.seed, arguments.top_p};
}

/// Streams one text, or prints its report as JSON at the end.
class TextPrinter {
 public:
  explicit TextPrinter(bool json) : json_(json) {}

  /// False if nothing reads it any more.
  bool write(std::string_view piece) {
    if (!json_) results_->write(piece);
    return static_cast<bool>(std::cout.flush());
  }

  void finish(const GenerationReport& report) {
    results_.reset();
    show((json_ ? to_json(report) : "") + '\n');
  }

 private:
  bool json_;
  std::optional<Results> results_{std::in_place};
};

/// None at the end of the input. A longer line is cut just past `most` bytes.
std::optional<std::string> read_line(Bytes most) {
  std::string line;
  for (char letter = 0; std::cin.get(letter) && letter != '\n' && letter != '\r';)
    if (std::ssize(line) <= most) line += letter;
  if (line.empty() && !std::cin) return std::nullopt;
  constexpr std::string_view byte_order_mark = "\uFEFF";
  return line.substr(line.starts_with(byte_order_mark) ? byte_order_mark.size() : 0);
}

void show_answer(Chat& chat, const std::string& message, bool json,
                 const std::function<bool()>& should_stop) {
  TextPrinter printer(json);
  const auto print = [&](std::string_view piece) { return printer.write(piece) && !should_stop(); };
  const GenerationReport report = chat.answer(message, print, [&](Index) {
    if (should_stop()) throw Cancelled();
  });
  printer.finish(report);
  if (!report.ended && !should_stop())
    notice(std::format("the answer is cut off after {} tokens", report.token_ids.size()));
}

void converse(Chat& chat, const Arguments& arguments) {
  const Index context = chat.start(arguments.context);
  const bool terminal = isatty(STDIN_FILENO) != 0;
  if (terminal)
    say(std::format("The context is {} tokens. Ctrl-C stops an answer, and Ctrl-D ends.\n",
                    context));
  while (std::cout) {
    if (terminal) say("\n> ");
    const std::optional<std::string> line = read_line(chat.longest_message());
    if (!line) break;
    if (line->find_first_not_of(" \t") == std::string::npos) continue;
    try {
      std::optional<Interruption> interruption;
      if (terminal) interruption.emplace();
      show_answer(chat, *line, arguments.json, Interruption::has_come);
    } catch (const Cancelled&) {
      say("\n");
    } catch (const InputError& refusal) {
      if (!terminal) throw;
      notice(refusal.what());
    }
  }
  if (terminal) say("\n");
}

}  // namespace

int generate(const Arguments& arguments) {
  const GenerateOptions options = options_of(arguments, GenerateOptions().tokens);
  const config::Run run = run_to_apply(arguments);
  Generator generator(run, arguments.weights, notice);
  const Prompt prompt = generator.prompt(*arguments.prompt, options);
  generator.start(prompt);
  TextPrinter printer(arguments.json);
  printer.write(*arguments.prompt + (prompt.is_question() ? "\n" : ""));
  GenerationReport report =
      generator.generate(prompt, [&](std::string_view piece) { return printer.write(piece); });
  report.text.insert(0, *arguments.prompt);
  printer.finish(report);
  return Done;
}

int chat(const Arguments& arguments) {
  constexpr Index usual_tokens = 512;
  const GenerateOptions options = options_of(arguments, usual_tokens);
  const config::Run run = run_to_apply(arguments);
  Generator generator(run, arguments.weights, notice);
  Chat chat(generator, arguments.system, options);
  if (arguments.prompt)
    show_answer(chat, *arguments.prompt, arguments.json, [] { return false; });
  else
    converse(chat, arguments);
  return Done;
}

}  // namespace snug::cli
